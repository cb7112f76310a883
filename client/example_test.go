package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/cmrelay/cmrelay/client"
)

// The examples run against "cmrelay demo", whose broker is in CMRELAY_BROKERS.

func ExampleMirror() {
	relay, err := client.New(client.Config{Brokers: []string{os.Getenv("CMRELAY_BROKERS")}})
	if err != nil {
		log.Fatal(err)
	}
	defer relay.Close()
	mirror, err := relay.Mirror(client.MirrorConfig{Subscriptions: []client.Subscription{{
		ID: "C:cells", Predicates: []client.Predicate{{Targets: []string{"gnb-1", "gnb-2"}, Filters: []string{"/site/cell"}}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	go func() { _ = mirror.Run(ctx) }() // Synced gives its error too.
	if err := mirror.Synced(ctx); err != nil {
		log.Fatal(err)
	}
	cell, err := mirror.Get("gnb-1", "/site/cell=2")
	fmt.Println(string(cell), err)
	fmt.Println("without data:", mirror.Missing())
	// Output:
	// {"cell":[{"id":"2","pci":18}]} <nil>
	// without data: [gnb-2]
}

func ExampleClient_Read() {
	relay, err := client.New(client.Config{Brokers: []string{os.Getenv("CMRELAY_BROKERS")}})
	if err != nil {
		log.Fatal(err)
	}
	defer relay.Close()
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	reader, err := relay.Read(ctx, "A", time.Time{})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	for range 2 {
		message, err := reader.Next(ctx)
		if err != nil {
			log.Fatal(err)
		}
		for _, edit := range message.Edits {
			fmt.Println(message.CmHandle, edit.Operation, edit.Target, string(edit.Value))
		}
	}
	// Output:
	// CH-1 replace /p/c1 {"serial":1}
	// CH-1 replace /p/c2 {"serial":2}
}

func ExampleClient_Create() {
	relay, err := client.New(client.Config{Brokers: []string{os.Getenv("CMRELAY_BROKERS")}})
	if err != nil {
		log.Fatal(err)
	}
	defer relay.Close()
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	for _, id := range []string{"B:deletions", "nobody:deletions"} {
		reply, err := relay.Create(ctx, client.Subscription{
			ID: id, Predicates: []client.Predicate{{Targets: []string{"CH-2"}}},
			ExcludedOperations: []string{"create", "replace", "move"}, StopTime: time.Now().Add(time.Hour),
		})
		if refused, is := errors.AsType[*client.RefusedError](err); is {
			fmt.Println(id, "was refused:", refused.Reason)
		} else if err != nil {
			log.Fatal(err)
		} else {
			fmt.Println(id, "takes", reply.Targets)
		}
	}
	// Output:
	// B:deletions takes [CH-2]
	// nobody:deletions was refused: topic-missing
}
