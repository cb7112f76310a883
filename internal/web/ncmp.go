package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/cpspath"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	cachedDatastore = "ncmp-datastore:operational"
	// clientPatience is how long a client may take for each piece of an answer. Its read holds on to old rows meanwhile.
	clientPatience = time.Minute
)

// ncmp serves NCMP's routes for the data cache, in NCMP's shapes.
type ncmp struct{ replica *replica.Replica }

func (n ncmp) setDataSync(w http.ResponseWriter, r *http.Request) {
	on, err := switchIn(r, "dataSyncEnabled", "")
	if err == nil {
		ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
		defer cancel()
		err = n.replica.SetDataSync(ctx, r.PathValue("id"), on)
	}
	if err != nil {
		ncmpError(w, err)
	}
}

func (n ncmp) read(w http.ResponseWriter, r *http.Request) {
	n.answer(w, r, device.Query{Handle: r.PathValue("id"), Path: r.URL.Query().Get("resourceIdentifier")})
}

// query has NCMP's default for the path, which no query may have.
func (n ncmp) query(w http.ResponseWriter, r *http.Request) {
	n.answer(w, r, device.Query{Handle: r.PathValue("id"), CPSPath: cmp.Or(r.URL.Query().Get("cps-path"), "/")})
}

func (n ncmp) answer(w http.ResponseWriter, r *http.Request, q device.Query) {
	begun := false
	err := n.stream(r, q, func(piece device.Reading) error {
		if doubt := piece.Doubt(); doubt != "" { // Also a node that isn't found may be on the device.
			w.Header().Set("Cmrelay-Stale", doubt)
		}
		if len(piece.Node) == 0 {
			return nil
		}
		begun = true
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clientPatience)) // If this fails, so does the write.
		_, err := w.Write(piece.Node)
		return err
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler) // The status is sent, so only a broken connection can say that the body isn't whole.
	} else if err != nil {
		ncmpError(w, fmt.Errorf("cm-handle %.100q, path %.200q: %w", q.Handle, cmp.Or(q.CPSPath, q.Path), err))
	}
}

func (n ncmp) stream(r *http.Request, q device.Query, take func(device.Reading) error) error {
	if datastore := r.PathValue("datastore"); datastore != cachedDatastore {
		return fmt.Errorf("the datastore %.60q is %w: only %s is cached", datastore, device.ErrInvalid, cachedDatastore)
	}
	descendants, err := switchIn(r, "include-descendants", "false")
	if err != nil {
		return err
	}
	d, err := n.replica.Deployment(r.Context())
	if err != nil {
		return err
	}
	q.Window = device.WindowOf(descendants)
	return d.Reader().Stream(r.Context(), q, take)
}

// state has NCMP's cmHandleState, and READY for a device that NCMP has told nothing of.
func (n ncmp) state(w http.ResponseWriter, r *http.Request) {
	on, synced, err := n.replica.SyncState(r.Context(), r.PathValue("id"))
	if err != nil {
		ncmpError(w, fmt.Errorf("cm-handle %.100q: %w", r.PathValue("id"), err))
		return
	}
	syncState := "NONE_REQUESTED"
	if synced {
		syncState = "SYNCHRONIZED"
	} else if on {
		syncState = "UNSYNCHRONIZED"
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"state":{"cmHandleState":%s,"dataSyncEnabled":%t,"dataSyncState":{"operational":{"syncState":%q}}}}`,
		n.handleState(r.PathValue("id")), on, syncState)
}

// handleState gives it as JSON.
func (n ncmp) handleState(id string) []byte {
	var facts inventory.Facts
	if subscriptions := n.replica.Subscriptions(); subscriptions != nil {
		_, facts, _ = subscriptions.Facts(id)
	}
	text, _ := json.Marshal(cmp.Or(facts.State, inventory.Ready)) // A string always encodes.
	return text
}

func switchIn(r *http.Request, name, fallback string) (bool, error) {
	if r.URL.Query().Has(name) {
		fallback = r.URL.Query().Get(name)
	}
	on, err := strconv.ParseBool(fallback)
	if err != nil {
		return false, fmt.Errorf("the parameter %s is %w: it must be true or false", name, device.ErrInvalid)
	}
	return on, nil
}

func ncmpError(w http.ResponseWriter, err error) {
	status, message := http.StatusServiceUnavailable, "The cache is not available"
	switch {
	case errors.Is(err, cpspath.ErrSyntax):
		status, message = http.StatusBadRequest, "Error while parsing cpsPath expression"
	case errors.Is(err, device.ErrInvalid):
		status, message = http.StatusBadRequest, "The request is not valid"
	case errors.Is(err, replica.ErrUnknownDevice):
		status, message = http.StatusNotFound, "Cm handle not found"
	case errors.Is(err, device.ErrOff), errors.Is(err, tree.ErrNotFound):
		status, message = http.StatusNotFound, "DataNode not found"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Status  string `json:"status"`
		Message string `json:"message"`
		Details string `json:"details"`
	}{fmt.Sprint(status, " ", strings.ToUpper(strings.ReplaceAll(http.StatusText(status), " ", "_"))), message, err.Error()})
}
