package gokaclient

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
)

func TestGraphsThatTheDeliveryLoopCannotRunAreRefused(t *testing.T) {
	input := func(topic goka.Stream) goka.Edge {
		return goka.Input(topic, new(codec.Bytes), func(goka.Context, any) {})
	}
	for want, graph := range map[string]*goka.GroupGraph{
		"one input":  goka.DefineGroup("g", input("a"), input("b")),
		"one worker": goka.DefineGroup("g", input("a"), goka.Persist(new(codec.Bytes))),
	} {
		_, _, err := New(nil, slog.New(slog.DiscardHandler)).NewProcessor(graph, delivery.GroupConfig{Workers: 2}, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one about %s", err, want)
		}
	}
}
