// Package forwarding tests how events reach plain clients: their bytes, their cuts and their order.
package forwarding

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
