package harness

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// PluginRequests is the topic of requests to the plugins.
func (d *Deployment) PluginRequests() string { return d.Prefix + "to.plugins" }

// PluginAnswers is the topic of their answers.
func (d *Deployment) PluginAnswers() string { return d.Prefix + "from.plugins" }

// TellPlugins has the next replicas and commands tell the plugins in a format. It creates no topic.
func (d *Deployment) TellPlugins(format string, plugins ...string) {
	d.Env = append(d.Env, "CMRELAY_TELL_PLUGINS="+format, "CMRELAY_PLUGIN="+strings.Join(plugins, ","),
		"CMRELAY_PLUGIN_REQUEST_TOPIC="+d.PluginRequests(), "CMRELAY_PLUGIN_RESPONSE_TOPIC="+d.PluginAnswers())
}

// PluginAnswer is what ONAP's plugin writes to a topic in answer to a request.
func PluginAnswer(topic string, request *kgo.Record, accepted bool) *kgo.Record {
	code, message := "1", "ACCEPTED"
	if !accepted {
		code, message = "104", "REJECTED"
	}
	return &kgo.Record{
		Topic: topic, Key: []byte(Header(request, "ce_id")),
		Value: fmt.Appendf(nil, `{"data":{"statusCode":%q,"statusMessage":%q}}`, code, message),
		Headers: Headers("ce_specversion", "1.0", "ce_id", randomName(), "ce_source", "ncmp-dmi-plugin",
			"ce_type", strings.Replace(Header(request, "ce_type"), "Request", "Response", 1),
			"ce_dataschema", "urn:cps:org.onap.ncmp.dmi.cm.subscription:1.0.0", "ce_correlationid", Header(request, "ce_correlationid")),
	}
}
