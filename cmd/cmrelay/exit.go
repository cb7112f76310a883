package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

const (
	exitFailed  = 1
	exitUsage   = 2 // nothing was done: a flag, a setting or a file is wrong
	exitRefused = 3 // or not found
	exitTimeout = 4
)

type exitError struct {
	error
	code int
}

func usage(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

func refused(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitRefused}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, fromHelp := errors.AsType[cli.ExitCoder](err); fromHelp {
		return exitUsage
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return exitTimeout
	}
	return exitFailed
}
