package ncmp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

const (
	// maxSearchBytes is enough for millions of devices. The answer is never in memory as a whole.
	maxSearchBytes  = 2 << 30
	maxHandlesBytes = 128 << 20
	maxDeviceBytes  = 4 << 20
	maxModulesBytes = 64 << 20
)

// errNoSuchHandle is NCMP's own word that it has no such cm-handle.
var errNoSuchHandle = errors.New("NCMP has no such cm-handle")

func routeOf(handle string) string { return "/ncmp/v1/ch/" + url.PathEscape(handle) }

// Search visits every device. It returns nil only after a whole answer. Private properties that it didn't ask
// for are dropped.
func (c *Client) Search(ctx context.Context, visit func(inventory.Found) error) error {
	route := "/ncmpInventory/v1/ch/searchCmHandles"
	if c.Private {
		route += "?outputDmiProperties=true"
	}
	return c.ask(ctx, route, "{}", maxSearchBytes, func(body io.Reader) error {
		return inventory.DecodeSearch(body, func(found inventory.Found) error {
			if !c.Private {
				found.Private = nil
			}
			return visit(found)
		})
	})
}

// HandlesOf lists the cm-handles of a plugin, by its registered name, whatever it does for them.
func (c *Client) HandlesOf(ctx context.Context, plugin string) ([]string, error) {
	return get[[]string](ctx, c, "/ncmpInventory/v1/ch/cmHandles?dmi-plugin-identifier="+url.QueryEscape(plugin), maxHandlesBytes)
}

// handlesWith lists the cm-handles that have a value in a leaf of NCMP's registry.
func (c *Client) handlesWith(ctx context.Context, leaf, value string) ([]string, error) {
	path, _ := json.Marshal("/dmi-registry/cm-handles[@" + leaf + "='" + strings.ReplaceAll(value, "'", "''") + "']") // A string always encodes.
	query := `{"cmHandleQueryParameters":[{"conditionName":"cmHandleWithCpsPath","conditionParameters":[{"cpsPath":` + string(path) + `}]}]}`
	return search[[]string](ctx, c, "/ncmpInventory/v1/ch/searches", query, maxHandlesBytes)
}

// Device describes one cm-handle, without private properties.
func (c *Client) Device(ctx context.Context, handle string) (inventory.Found, error) {
	found, err := get[inventory.Found](ctx, c, routeOf(handle), maxDeviceBytes)
	// A proxy, or an NCMP that lacks the route, also answers 404.
	if refused, ok := errors.AsType[statusError](err); ok && refused.code == http.StatusNotFound && strings.Contains(refused.details+" ", " "+handle+" ") {
		err = errNoSuchHandle
	}
	found.Private = nil
	return found, err
}

// Probe checks the URL and the login, with a question that costs NCMP next to nothing.
func (c *Client) Probe(ctx context.Context) error {
	_, err := c.Device(ctx, "cmrelay-probe")
	if errors.Is(err, errNoSuchHandle) {
		return nil
	} else if err == nil {
		return errors.New("the server describes a cm-handle that can't exist, so it is not NCMP")
	}
	return err
}

// Module is a YANG module or submodule.
type Module struct {
	Name     string `json:"moduleName"`
	Revision string `json:"revision"`
	Text     string `json:"content"`
}

// moduleNames gives a device's modules without their texts.
func (c *Client) moduleNames(ctx context.Context, handle string) ([]Module, error) {
	return get[[]Module](ctx, c, routeOf(handle)+"/modules", maxDeviceBytes)
}

// Modules gives all of a device's modules.
func (c *Client) Modules(ctx context.Context, handle string) ([]Module, error) {
	return get[[]Module](ctx, c, routeOf(handle)+"/modules/definitions", maxModulesBytes)
}

// Data reads the device itself, through NCMP and its plugin. It gives an object of the top nodes.
func (c *Client) Data(ctx context.Context, handle string) ([]byte, error) {
	data, err := get[json.RawMessage](ctx, c, routeOf(handle)+"/data/ds/ncmp-datastore:passthrough-operational?resourceIdentifier=/", jsontree.MaxBytes)
	// A RESTCONF server wraps its root (RFC 8040, section 3.3.1), and a plugin may pass that on.
	var wrapped struct {
		Data json.RawMessage `json:"ietf-restconf:data"`
	}
	if json.Unmarshal(data, &wrapped) == nil && wrapped.Data != nil {
		return wrapped.Data, nil
	}
	return data, err
}
