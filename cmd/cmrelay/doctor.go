package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
)

func doctorCommand() *cli.Command {
	timeout := timeoutFlagOf(2 * time.Minute) // a check that fails may wait for a while first
	return &cli.Command{
		Name:  "doctor",
		Usage: "Check the connection, topics, ACLs, cleanup policies, replication and transactions, and say how to mend each fault",
		Description: "Give it the replicas' settings and credentials: it checks the rights of the user that it runs as.\n\n" +
			examples("cmrelay doctor --brokers kafka:9092 --exactly-once", "cmrelay doctor --config application.yml -o json"),
		Flags:  allSettingFlags(timeout, outputFlag()),
		Action: doctor,
	}
}

func doctor(c *cli.Context) error {
	s, err := loadSettings(c)
	if err != nil {
		return err
	}
	ctx, cancel := bounded(c)
	defer cancel()
	findings, err := diagnose.Examine(ctx, s.Config)
	for _, warning := range s.Warnings {
		findings = append(findings, diagnose.Finding{Subject: "settings", Verdict: diagnose.Warning, Detail: warning})
	}
	err = errors.Join(err, output(c, append([]diagnose.Finding{}, findings...), func(w io.Writer) error {
		table := terminal.NewTable(w)
		for _, f := range findings {
			table.Row(f.Verdict, f.Subject, f.Detail)
			if f.Remedy != "" {
				table.Row(" ", " ", "To mend: "+f.Remedy)
			}
		}
		err := table.Flush()
		for _, f := range findings {
			if f.Reassignment != nil {
				err = errors.Join(err, json.NewEncoder(w).Encode(f.Reassignment))
			}
		}
		return err
	}))
	faults := 0
	for _, f := range findings {
		if f.Verdict == diagnose.Fault {
			faults++
		}
	}
	if faults > 0 {
		err = errors.Join(err, fmt.Errorf("%s found", terminal.Count(faults, "fault")))
	}
	return err
}
