package pages

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
)

// downloadPatience is how long a browser may take for each row. The read holds on to old rows meanwhile.
const downloadPatience = time.Minute

// A spreadsheet takes a cell for a formula or a number by its first character, and some words for a date or a truth value.
var (
	startsAsText = regexp.MustCompile(`^($|[\pL/{])`)
	readsAsValue = regexp.MustCompile(`(?i)^(true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ,.\d]+)$`)
)

// asText puts an apostrophe before what a spreadsheet would otherwise run or change.
func asText(cell string) string {
	if !startsAsText.MatchString(cell) || readsAsValue.MatchString(cell) {
		return "'" + cell
	}
	return cell
}

// download gives a query's whole answer as it comes.
func (s *Site) download(w http.ResponseWriter, r *http.Request) {
	q, err := questionOf(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	file := &csvFile{to: w}
	switch err = s.ask(r.Context(), q, func(int) {}, file); {
	case err == nil && file.out != nil:
		_ = file.out.Flush() // Only a browser that has gone makes it fail.
	case file.out != nil:
		panic(http.ErrAbortHandler) // The status may be sent, so only a broken connection can say that the file isn't whole.
	case err == nil || errors.Is(err, errNoTarget): // Data sync may have been turned off meanwhile.
		http.Error(w, errNoTarget.Error(), http.StatusNotFound)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// csvFile writes a row for each node. encoding/csv won't do, because a value may be too large to hold.
type csvFile struct {
	to http.ResponseWriter
	// out is nil until a device has answered. It keeps its first error.
	out *bufio.Writer
	at  device.Queried
}

func (f *csvFile) Device(next device.Queried) error {
	if f.at = next; f.out == nil {
		f.to.Header().Set("Content-Type", "text/csv; charset=utf-8")
		f.to.Header().Set("X-Content-Type-Options", "nosniff")
		f.to.Header().Set("Content-Disposition", `attachment; filename="query.csv"`)
		f.out = bufio.NewWriter(f.to)
		_, _ = f.out.WriteString("\ufeffcmHandle,alternateId,state,target,value\r\n") // Without the mark, Excel misreads UTF-8.
	}
	return http.NewResponseController(f.to).SetWriteDeadline(time.Now().Add(downloadPatience))
}

// Node leaves the value as it is: a JSON object is text to any spreadsheet.
func (f *csvFile) Node(target string, value io.Reader) error {
	for _, cell := range []string{f.at.Handle, f.at.AlternateID, string(f.at.Status.State), target} {
		_, _ = f.out.WriteString(`"` + strings.ReplaceAll(asText(cell), `"`, `""`) + `",`)
	}
	_ = f.out.WriteByte('"')
	_, err := io.Copy(f, value)
	_, end := f.out.WriteString("\"\r\n")
	return cmp.Or(err, end)
}

// Write adds to a quoted cell.
func (f *csvFile) Write(text []byte) (int, error) {
	_ = http.NewResponseController(f.to).SetWriteDeadline(time.Now().Add(downloadPatience)) // If this fails, so does the write.
	_, err := f.out.Write(bytes.ReplaceAll(text, []byte(`"`), []byte(`""`)))
	return len(text), err
}
