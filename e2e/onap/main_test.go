// Package onap tests cmrelay beside NCMP and its plugins, and in their place.
package onap

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
