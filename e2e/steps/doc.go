// Package steps holds the steps and checks that the tests of several subjects share.
package steps
