// Package security tests logins, rights and tenants.
package security

import (
	"log"
	"os"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) {
	if config := os.Getenv(mirrorVariable); config != "" {
		log.Fatal(beMirror(config))
	}
	suite.Run(m)
}
