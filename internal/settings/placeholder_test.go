package settings

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPlaceholdersDefaultOpensNoPage(t *testing.T) {
	const ncmp = "security.auth.username: ${CPS_USERNAME:u}\nsecurity.auth.password: "
	for text, want := range map[string]string{
		ncmp + "${CPS_PASSWORD:public}":                                 "",
		ncmp + "${UNSET:${ALSO_UNSET:public}}":                          "",
		ncmp + "${UNSET:${ALSO_UNSET:}public}":                          "",
		ncmp + "${app.other}\napp.other: ${UNSET:public}":               "",
		"http-username: u\nhttp-password: ${UNSET:public}":              "",
		"http-read-only-username: u\nhttp-read-only-password: ${NO:pw}": "",
		ncmp + "${SET:public}":                                          "secret",
		ncmp + "${UNSET:${SET}}":                                        "secret",
		ncmp + "written":                                                "written",
		ncmp + "${UNSET:public}\nhttp-password: ours":                   "ours",
	} {
		file := filepath.Join(t.TempDir(), "application.yml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		s, got := load(t, Sources{File: file, Environ: []string{"SET=secret"}}), ""
		for _, login := range []Login{s.HTTP.Admin, s.HTTP.ReadOnly} {
			if login.Username != "" {
				got += "u:" + login.Password()
			}
		}
		if got != "u:"+want && want != "" || got != "" && want == "" {
			t.Errorf("%q gives the login %q, want the password %q", text, got, want)
		}
	}
}
