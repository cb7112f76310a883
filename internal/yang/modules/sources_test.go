package modules

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return folder
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLayoutAndEncodingChangeNothing(t *testing.T) {
	want, err := Read("../testdata/lab")
	must(t, err)
	for _, line := range []string{"/lab:site/lab:mtu leaf", "/lab:site/lab-extra:mtu leaf", "/lab:site/lab:route list kind name"} {
		if !strings.Contains(describe(want), line) {
			t.Errorf("the outline lacks %s", line)
		}
	}
	read := func(name string) string {
		text, err := os.ReadFile("../testdata/lab/" + name)
		must(t, err)
		return string(text)
	}
	lab, extra, inet := read("lab.yang"), read("lab-extra.yang"), read("ietf-inet-types.yang")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lab)
	must(t, err)
	for name, files := range map[string]map[string]string{
		"folders":   {"z/y/lab@2024-01-01.yang": lab, "a.YANG": extra, "my é/c d.yang": inet, "README.md": "junk", "._a.yang": "junk", ".git/x.yang": "junk"},
		"encodings": {"a.yang": wide, "b.yang": "\ufeff" + strings.ReplaceAll(extra, "\n", "\r\n"), "c.yang": strings.ReplaceAll(inet, "\n", "\r")},
		"copies":    {"a.yang": lab, "again/a.yang": strings.ReplaceAll(lab, "\n", "\r\n"), "b.yang": inet + extra},
	} {
		folder := folderOf(t, files)
		must(t, os.Symlink(folder, filepath.Join(folder, "circle")))
		if got, err := Read(folder, folder); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: another outline, or %v", name, err)
		}
	}
}

func TestOnlyTheGivenPathsAreRead(t *testing.T) {
	t.Chdir(folderOf(t, map[string]string{"a.yang": mod("a", "", "b"), "b.yang": mod("b", "")}))
	if _, err := Read("a.yang"); err == nil || err.Error() != `a.yang:1: the imported module "b" is not among the files` {
		t.Errorf("got %v", err)
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	sized := func(count int, bytes int64) string {
		folder := t.TempDir()
		for i := range count {
			file, err := os.Create(filepath.Join(folder, fmt.Sprint(i, ".yang")))
			must(t, err)
			must(t, file.Truncate(bytes))
			must(t, file.Close())
		}
		return folder
	}
	for path, want := range map[string]string{
		"testdata/absent.yang":   "absent.yang",
		os.DevNull:               "neither a plain file nor a folder",
		t.TempDir():              "no .yang file",
		sized(1, maxFileBytes+1): "0.yang is larger than the limit",
		sized(3, maxFileBytes):   "together are larger than the limit",
		sized(maxFiles+1, 0):     "limit of 5000 files",
	} {
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
