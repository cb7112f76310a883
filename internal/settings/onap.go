package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka/security"
	"github.com/cmrelay/cmrelay/internal/onap/spring"
)

// onap says how NCMP's own configuration gives a setting.
type onap struct {
	names []string // for the reference
	find  finder   // nil if it doesn't
}

// finder returns nil for a value that isn't given.
type finder func(*spring.Properties) (*spring.Value, error)

// property is a Spring property, and the variables that NCMP's application.yml names for it.
func property(name string, variables ...string) onap {
	return onap{append([]string{name}, variables...), func(p *spring.Properties) (*spring.Value, error) {
		value, err := p.Lookup(name)
		// The variables are placeholders in application.yml, so they do nothing for NCMP once a profile's file has the property.
		if value != nil && (value.FromEnv || value.FromProfile) {
			return value, nil
		}
		for _, variable := range variables {
			if value := p.Env(variable); value != nil {
				return value, nil
			}
		}
		return value, err
	}}
}

// optional is for a property whose variable need not be set, because cmrelay can run without it.
func optional(o onap) onap {
	return onap{o.names, func(p *spring.Properties) (*spring.Value, error) {
		value, err := o.find(p)
		if errors.Is(err, spring.ErrUnset) {
			return nil, nil
		}
		return value, err
	}}
}

// then returns a finder that converts the property's text into the setting's.
func (find finder) then(convert func(string) (string, error)) finder {
	return func(p *spring.Properties) (*spring.Value, error) {
		value, err := find(p)
		if value == nil {
			return nil, err
		}
		if value.Text, err = convert(value.Text); err != nil {
			return nil, fmt.Errorf("%s: %w", value.Source, err)
		}
		return value, nil
	}
}

func protocol() finder {
	return kafkaProperty("security.protocol").then(func(text string) (string, error) {
		name := strings.ToUpper(strings.TrimSpace(text))
		if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, name) {
			return "", fmt.Errorf("%q is unknown: use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", text)
		}
		return name, nil
	})
}

func usesTLS() onap {
	return onap{[]string{"spring.kafka.security.protocol"}, protocol().then(func(name string) (string, error) {
		if strings.HasSuffix(name, "SSL") {
			return "true", nil
		}
		return "", nil
	})}
}

func saslMechanism() onap {
	return onap{[]string{"spring.kafka.properties.sasl.mechanism"}, func(p *spring.Properties) (*spring.Value, error) {
		protocol, err := protocol()(p)
		if protocol == nil || !strings.HasPrefix(protocol.Text, "SASL") {
			return nil, err
		}
		mechanism, err := kafkaProperty("sasl.mechanism")(p)
		if mechanism == nil && err == nil {
			err = fmt.Errorf("%s: without sasl.mechanism, %s means Kerberos, which is not supported: set it to %s", protocol.Source, protocol.Text, security.Mechanisms)
		}
		return mechanism, err
	}}
}

// unless ignores NCMP's properties while a condition holds.
func unless(ignored func() bool, o onap) onap {
	return onap{o.names, func(p *spring.Properties) (*spring.Value, error) {
		if ignored() {
			return nil, nil
		}
		return o.find(p)
	}}
}

// jaas picks a value from the JAAS line. Like Kafka's Java client, it ignores the line while SASL is off.
func (s *Settings) jaas(pick func(options map[string]string) string) onap {
	usual := property("spring.kafka.properties.sasl.jaas.config", "SASL_JAAS_CONFIG")
	return unless(func() bool { return s.sasl.Mechanism == "" }, onap{usual.names,
		kafkaProperty("sasl.jaas.config", usual).then(func(line string) (string, error) {
			options, err := security.JAASOptions(line)
			return pick(options), err
		})})
}

// jaasOption takes an option under any of its names, because Kafka's login handler and Strimzi's have different ones.
func (s *Settings) jaasOption(names ...string) onap {
	return s.jaas(func(options map[string]string) (value string) {
		for _, name := range names {
			value = cmp.Or(value, options[name])
		}
		return value
	})
}

func extensionsIn(options map[string]string) string {
	var extensions []string
	for option, value := range options {
		for _, prefix := range []string{"extension_", "oauth.sasl.extension."} {
			if name, found := strings.CutPrefix(option, prefix); found {
				extensions = append(extensions, name+"="+value)
			}
		}
	}
	slices.Sort(extensions)
	return strings.Join(extensions, " ")
}

// oauthProperty reads a property of Kafka's OAUTHBEARER, which comes before the JAAS line's option.
func (s *Settings) oauthProperty(name string, option onap) onap {
	name = "sasl.oauthbearer." + name
	return onap{append([]string{"spring.kafka.properties." + name}, option.names...), func(p *spring.Properties) (*spring.Value, error) {
		if s.sasl.UsesOAuth() {
			if value, err := kafkaProperty(name)(p); value != nil || err != nil {
				return value, err
			}
		}
		return option.find(p)
	}}
}

// tlsProperty reads a TLS property. Like Kafka's Java client, it ignores the property while TLS is off.
func (s *Settings) tlsProperty(name string) onap {
	return unless(func() bool { return !s.tls }, onap{[]string{"spring.kafka.properties." + name}, kafkaProperty(name)})
}

func (s *Settings) storeLocation(name string) onap {
	location := s.tlsProperty(name)
	path := location.find.then(func(url string) (string, error) {
		if strings.HasPrefix(url, "classpath:") {
			return "", errors.New("a store on Java's class path is not supported: give the path of a file")
		}
		return strings.TrimPrefix(strings.TrimPrefix(url, "file://"), "file:"), nil
	})
	bundle := s.tlsProperty("ssl.bundle").find.then(func(string) (string, error) {
		return "", errors.New("SSL bundles are not supported: set --tls-ca-file and, for mutual TLS, --tls-cert-file")
	})
	return onap{location.names, func(p *spring.Properties) (*spring.Value, error) {
		if value, err := path(p); value != nil || err != nil || s.ca.IsSet() {
			return value, err
		}
		return bundle(p)
	}}
}
