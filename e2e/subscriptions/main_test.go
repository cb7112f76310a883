// Package subscriptions tests requests and their replies, and the tables that keep them.
package subscriptions

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
