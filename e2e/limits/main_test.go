// Package limits tests the largest inputs that the manual allows, and the memory that they take.
package limits

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
