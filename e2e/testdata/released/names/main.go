// This program uses every Go name that commit 4f25d53 exports. If it stops compiling, so may a user's: mend the
// package, and leave this as it is.
//
// A type in internal/ can't be named here, so a signature that has one is matched against a generic function,
// with a type parameter in that place.
package main

import (
	"fmt"
	"os"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/tables"
)

// is compiles only if the value can be assigned to T. Given a field's address, it pins the field's exact type.
func is[T any](T) {}

// same compiles only if both point to one type.
func same[T any](_, _ *T) {}

// These functions are compiled and never called.
var _ = []func(){pinProcessor, pinCache, pinRegistry, pinSubscriptions, pinDeadLetter, pinNotification, pinRequest, pinVersioned}

// These compile only while the names are untyped constants.
const _, _ float64 = tables.CachePartitions, request.MaxBytes

// main checks the constants' values.
func main() {
	const (
		unreadable, unreadableRequest = deadletter.Unreadable, deadletter.UnreadableRequest
		tooLarge, rejected, uncached  = deadletter.TooLarge, deadletter.Rejected, deadletter.Uncached
		omittedValue, omittedAll      = deadletter.OmittedValue, deadletter.OmittedAll
	)
	for _, constant := range []struct{ got, want any }{
		{tables.CachePartitions, 4},
		{request.MaxBytes, 7 << 20},
		{unreadable, deadletter.Cause("unreadable")},
		{unreadableRequest, deadletter.Cause("unreadable-request")},
		{tooLarge, deadletter.Cause("too-large")},
		{rejected, deadletter.Cause("rejected")},
		{uncached, deadletter.Cause("uncached")},
		{omittedValue, deadletter.Omitted("value")},
		{omittedAll, deadletter.Omitted("key,value,headers")},
	} {
		if constant.got != constant.want {
			fmt.Printf("a constant is %T(%[1]v), and was released as %T(%[2]v)\n", constant.got, constant.want)
			os.Exit(1)
		}
	}
}
