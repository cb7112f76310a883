// Package pages tests the pages in a browser.
package pages

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
