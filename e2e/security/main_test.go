// Package security tests logins, rights and tenants.
package security

import (
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }
