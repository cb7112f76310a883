package web

import (
	"embed"
	"io/fs"
	"net/http"
	"regexp"
)

// embedded has the libraries of goka's pages, if npm was there to fetch them.
//
//go:embed all:libraries/embedded
var embedded embed.FS

const ownLinks = `
<link rel="stylesheet" href="/goka/libraries/bootstrap.min.css">
<link rel="stylesheet" href="/goka/libraries/bootstrap-theme.min.css">
<script src="/goka/libraries/jquery.min.js"></script>
<script src="/goka/libraries/bootstrap.min.js"></script>
<script src="/goka/libraries/lodash.min.js"></script>
<script src="/goka/libraries/d3.min.js"></script>
`

// stockLinks runs from the first link in goka's head to its last script.
var stockLinks = regexp.MustCompile(`(?s)<link href='https://fonts\.googleapis\.com.*?d3\.v4\.min\.js"></script>`)

func hasLibraries() bool {
	_, err := fs.Stat(embedded, "libraries/embedded/d3.min.js")
	return err == nil
}

func serveLibrary(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=3600")
	http.ServeFileFS(w, r, embedded, "libraries/embedded/"+r.PathValue("file"))
}
