package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

// verifyInterval is short, because every run ends with a wait for it.
const verifyInterval = 10 * time.Second

// startNCMP serves the devices' own data. It describes only the devices that never move, and has no search, because the
// checker knows the inventory from the times of the lifecycle events alone.
func (d *deployment) startNCMP() *httptest.Server {
	routes, rng := http.NewServeMux(), newRandom(d.seed, "NCMP")
	serve := func(route string, below int, answer func(*http.Request, int) (any, error)) {
		routes.HandleFunc("GET /ncmp/v1/ch/{handle}"+route, func(w http.ResponseWriter, r *http.Request) {
			handle, fails := handleOf(r.PathValue("handle")), false
			if handle < 0 || handle >= below {
				w.WriteHeader(http.StatusNotImplemented)
				return
			}
			d.recorder.locked(func() { fails = rng.IntN(6) == 0 && !d.repaired.Load() && d.faults.MatchString(ncmpFault) })
			if fails {
				d.faultLog.count(ncmpFault)
				w.WriteHeader(http.StatusBadGateway)
			} else if body, err := answer(r, handle); err != nil {
				http.Error(w, err.Error(), http.StatusGatewayTimeout)
			} else {
				_ = json.NewEncoder(w).Encode(body) // The replica may have been killed.
			}
		})
	}
	serve("", fixedDevices, describeDevice)
	serve("/modules", fixedDevices, modulesOf)
	serve("/modules/definitions", fixedDevices, modulesOf)
	serve("/data/ds/ncmp-datastore:passthrough-operational", handleCount, d.readDevice)
	return httptest.NewServer(routes)
}

const ncmpFault = "NCMP failed"

func describeDevice(_ *http.Request, handle int) (any, error) {
	p, tag := firstPlacement(handle), ""
	if hasSchema(handle) {
		tag = moduleSetTag
	}
	found := ncmptest.Ready(fmt.Sprintf("CH-%d", handle), tag, false, "site", fmt.Sprint("s", p.site))
	found["alternateId"] = alternateID(handle, p)
	return found, nil
}

func modulesOf(_ *http.Request, handle int) (any, error) {
	if hasSchema(handle) {
		return []ncmptest.Module{{Name: "lab", Text: module()}}, nil
	}
	return []ncmptest.Module{{Name: "broken", Text: "module broken {"}}, nil
}

// awaitsHeartbeat reports whether a device has a corrupt event that no "current" has yet spoken for. A read would then
// hide a stale mark that was left out.
func (h *history) awaitsHeartbeat(handle int) bool {
	f := h.followers[slices.IndexFunc(h.followers, func(f *follower) bool { return f.heartbeat })]
	return slices.ContainsFunc(h.changes[handle], func(one change) bool {
		e, _ := h.event(one.event)
		return e.corrupt && !one.at.Before(f.currentAsOf[partitionOf(handle)])
	})
}

// readDevice first waits for the run's reader of the source, since a device has every change that it has reported.
func (d *deployment) readDevice(r *http.Request, handle int) (any, error) {
	if err := d.sourceReader.reachPresentEnd(r.Context()); err != nil {
		return nil, err
	}
	branches, hides := object{}, false
	d.recorder.locked(func() {
		hides = d.recorder.awaitsHeartbeat(handle)
		for b, branch := range d.recorder.data(handle) {
			branches[branchName(b)] = branch.members
		}
	})
	if hides {
		return nil, errors.New("the device doesn't answer")
	}
	d.faultLog.note("CH-%d is read", handle)
	return object{"p": branches}, nil
}
