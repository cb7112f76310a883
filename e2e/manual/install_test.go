package manual

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

var install = flag.Bool("install", false, "install the last commit from a git URL and from its archive, which takes minutes")

const (
	packTheArchives   = "make dist"
	unpackTheArchive  = "tar -xzf cmrelay-*.tar.gz && cd cmrelay-*/"
	startInTheArchive = "./cmrelay demo"
)

func TestInstalledTheDemoGivesALiveCopy(t *testing.T) {
	if !*install {
		t.Skip("make test-install runs this")
	}
	root, err := harness.Root()
	harness.Check(t, err)
	clone, downloads := terminal{dir: t.TempDir()}, terminal{dir: t.TempDir()}
	platform := runtime.GOOS + "-" + runtime.GOARCH
	clone.env = []string{"PLATFORMS=" + platform}
	harness.Check(t, clone.run(t.Context(), fmt.Sprintf("git clone -q %q .; make build; %s", "file://"+root, packTheArchives), ""))
	harness.Check(t, clone.run(t.Context(), "cd dist; shasum -c SHA256SUMS", platform+".tar.gz: OK"))
	readme := steps.RepositoryFile(t, filepath.Join(clone.dir, "README.md"))

	// A pattern names the binary, because an archive's folder has the version in its name.
	followTheREADME := func(first terminal, commands, binary string) func(*testing.T) {
		return func(t *testing.T) {
			first.env = []string{"TMPDIR=" + t.TempDir()}
			demo := first.start(t, commands)
			awaitOutput(t, demo, "(Now sending)")
			found, _ := filepath.Glob(filepath.Join(first.dir, binary))
			if len(found) != 1 {
				t.Fatalf("%s gives %q", binary, found)
			}
			newTerminal(t, found[0]).beside(t, demo).follow(t, readme)
		}
	}
	t.Run("in the clone", followTheREADME(clone, "make demo", "bin/cmrelay"))

	harness.Check(t, clone.run(t.Context(), fmt.Sprintf("mv bin dist/*.tar.gz %q", downloads.dir), ""))
	harness.Check(t, os.RemoveAll(clone.dir))
	t.Run("without the clone", followTheREADME(downloads, "bin/"+startTheDemo, "bin/cmrelay"))
	t.Run("from the archive", followTheREADME(downloads, unpackTheArchive+"\n"+startInTheArchive, "cmrelay-*/cmrelay"))
}
