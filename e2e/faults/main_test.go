// Package faults tests the guarantees while replicas, brokers and topics fail.
package faults

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
