package settings

import (
	"slices"
	"strings"
)

func (s *Settings) plugins() []Setting {
	return []Setting{
		{Name: "tell-plugins", Default: "off", set: s.tellPlugins,
			Usage: "Ask the DMI plugins to send what is subscribed, in this `FORMAT`: off, data-job or predicates"},
		{Name: "plugin", Separator: ",", set: pluginNames(&s.Plugins),
			Usage: "A plugin's registered `NAME`. A lone one owns every device that names no other"},
		{Name: "plugin-request-topic", Default: "ncmp-dmi-cm-avc-subscription", set: text(&s.Names.PluginRequest),
			Usage: "`TOPIC` of the requests to the plugins",
			onap:  property("app.ncmp.avc.cm-subscription-dmi-in", "CM_SUBSCRIPTION_DMI_IN_TOPIC")},
		{Name: "plugin-response-topic", Default: "dmi-ncmp-cm-avc-subscription", set: text(&s.Names.PluginResponse),
			Usage: "`TOPIC` of the plugins' answers",
			onap:  property("app.ncmp.avc.cm-subscription-dmi-out", "CM_SUBSCRIPTION_DMI_OUT_TOPIC")},
	}
}

func (s *Settings) tellPlugins(text string) error {
	// YAML reads a bare off as false.
	if strings.EqualFold(text, "false") {
		return nil
	}
	err := choice(&s.TellPlugins, "off", "data-job", "predicates")(text)
	if s.TellPlugins == "off" {
		s.TellPlugins = ""
	}
	return err
}

func pluginNames(into *[]string) func(string) error {
	return func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			if name = strings.TrimSpace(name); name != "" && !slices.Contains(*into, name) {
				*into = append(*into, name)
			}
		}
		return nil
	}
}

func (s *Settings) checkPlugins() error {
	if s.TellPlugins == "" {
		return nil
	}
	return s.Names.CheckPlugins()
}
