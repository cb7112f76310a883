package ncmptest

import (
	"encoding/json"
	"maps"
)

// Found is a device as NCMP describes it, in JSON's terms.
type Found map[string]any

// Module is a YANG module as NCMP gives it.
type Module struct {
	Name     string `json:"moduleName"`
	Revision string `json:"revision"`
	Text     string `json:"content,omitempty"`
}

// Devices gives those of the captured search: ch-3, ch-1 and ch-2.
func (s *Server) Devices() (devices []Found) {
	_ = json.Unmarshal([]byte(s.Captured(Search)), &devices)
	return devices
}

// CapturedModule is lab-ran, the one module of ch-1.
func (s *Server) CapturedModule() Module {
	var set []Module
	_ = json.Unmarshal([]byte(s.Captured(Modules("ch-1"))), &set)
	return set[0]
}

// Ready describes a device that is READY. Its properties are names and values in turn.
func Ready(handle, tag string, dataSync bool, properties ...string) Found {
	values := map[string]string{}
	for i := 0; i < len(properties); i += 2 {
		values[properties[i]] = properties[i+1]
	}
	return Found{
		"cmHandle": handle, "alternateId": "", "moduleSetTag": tag, "publicCmHandleProperties": []any{values},
		"state": map[string]any{"cmHandleState": "READY", "dataSyncEnabled": dataSync},
	}
}

// List sets the answer to the search.
func (s *Server) List(devices ...Found) { s.On(Search, OK(encode(append([]Found{}, devices...)))) }

// Describe sets the answers for one device and its modules. It leaves the search as it is.
func (s *Server) Describe(device Found, modules ...Module) {
	handle, names := device["cmHandle"].(string), []Module{}
	for _, module := range modules {
		names = append(names, Module{Name: module.Name, Revision: module.Revision})
	}
	public := maps.Clone(device)
	delete(public, "cmHandleProperties")
	s.On(Modules(handle), OK(encode(modules)))
	s.On(ModuleNames(handle), OK(encode(names)))
	s.On(Device(handle), OK(encode(public)))
}

// Remove has the server say that it has no such device. It leaves the search as it is.
func (s *Server) Remove(handle string) {
	for _, request := range []string{Device(handle), Modules(handle), ModuleNames(handle)} {
		s.On(request, s.NoSuchHandle(handle))
	}
}

func encode(value any) string {
	text, _ := json.Marshal(value) // Maps, strings and booleans always encode.
	return string(text)
}
