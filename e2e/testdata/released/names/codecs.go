package main

import (
	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/tables"
)

// header is the shape of franz-go's headers. A user converts those to ours, and that needs the same fields.
type header struct {
	Key   string
	Value []byte
}

func pinDeadLetter() {
	is[func() []string](deadletter.Causes)
	is[func(string, int32, int64) string](deadletter.Source)
	is[func([]deadletter.Header) (deadletter.Letter, int, error)](deadletter.Read)
	is[func(deadletter.Letter) []deadletter.Header](deadletter.Letter.Headers)
	_ = header(deadletter.Header{Key: "", Value: nil})

	letter := deadletter.Letter{}
	is[*deadletter.Cause](&letter.Cause)
	is[*string](&letter.Detail)
	is[*string](&letter.Source)
	is[*string](&letter.Client)
	is[*string](&letter.Topic)
	is[*deadletter.Omitted](&letter.Omitted)
	_ = map[deadletter.Letter]bool{}
}

func appendWithout[Span any](func(*notification.Event, []byte, []Span) []byte)                {}
func body[Tree any](func(*notification.Event) *Tree) (_ *Tree)                                { return }
func value[Tree, Node any](func(*notification.Event, int) (*Tree, Node, error), *Tree, *Node) {}

func pinNotification() {
	edit := notification.Edit{}
	is[*string](&edit.Operation)
	is[*string](&edit.Target)
	same(&edit.Node, &edit.ValueNode)
	is[func(*notification.Edit) bool]((*notification.Edit).Deletes)
	is[func(*notification.Edit) bool]((*notification.Edit).Replaces)

	_ = notification.Event{}
	appendWithout((*notification.Event).AppendWithout)
	value((*notification.Event).Value, body((*notification.Event).Body), &edit.Node)
	is[func(*notification.Event) []byte]((*notification.Event).Bytes)
	is[func(*notification.Event) []notification.Edit]((*notification.Event).Edits)
	is[func(*notification.Event, []byte) error]((*notification.Event).Scan)
}

func recordCodec[T any](*T, func(T) ([]request.Header, []byte, error), func([]request.Header, []byte) (T, error)) {
}
func bodyCodec[T any](*T, func(T) ([]byte, error), func([]byte) (T, error)) {}

func pinRequest() {
	_ = header(request.Header{Key: "", Value: nil})
	asked, reply := tables.RegistryInput{}.Request, tables.Outcome{}.Reply
	recordCodec(asked, request.Encode, request.Decode)
	recordCodec(reply, request.EncodeReply, request.DecodeReply)
	bodyCodec(asked, request.EncodeBody, request.DecodeBody)

	// These types are internal, but nobody can use the functions above without their fields.
	asked.Kind = ""
	is[*string](&asked.ID)
	is[*string](&asked.EventID)
	is[*[]string](&asked.Terms[0].Targets)
	is[*string](&asked.Terms[0].Datastore)
	is[*[]string](&asked.Terms[0].Filters)
	asked.Refusal.Reason = ""
	is[*string](&asked.Refusal.Detail)
	same(&reply.Kind, &asked.Kind)
	is[*string](&reply.ID)
	is[*string](&reply.EventID)
	is[*[]string](&reply.Targets)
	same(&reply.Refusal, &asked.Refusal)
}

func pinVersioned() {
	// The type is the user's own, so the package can't ask anything of it.
	type own struct{ Names []string }
	is[*error](&versioned.ErrLaterFormat)
	is[func([]byte) error](versioned.Check)
	is[func(own) ([]byte, error)](versioned.Marshal[own])
	is[func([]byte) (own, error)](versioned.Unmarshal[own])
	is[func(versioned.Codec[own], []byte) (any, error)](versioned.Codec[own].Decode)
	is[func(versioned.Codec[own], any) ([]byte, error)](versioned.Codec[own].Encode)
	is[goka.Codec](versioned.Codec[own]{})
}
