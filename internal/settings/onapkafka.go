package settings

import (
	"fmt"
	"slices"

	"github.com/cmrelay/cmrelay/internal/onap/spring"
)

// firstOf finds the first of these properties that has a value. One of them may be usual, which brings NCMP's variable.
func firstOf(names []string, usual ...onap) finder {
	return func(p *spring.Properties) (*spring.Value, error) {
		for _, name := range names {
			candidate := property(name)
			if len(usual) > 0 && usual[0].names[0] == name {
				candidate = usual[0]
			}
			if value, err := candidate.find(p); err != nil || value != nil && value.Text != "" {
				return value, err
			}
		}
		return nil, nil
	}
}

// spellings lists where Spring looks for a property of the consumer or the producer. The more specific name wins, from
// whatever source it comes. With relaxed binding, ssl.trust-store-location is the same name as Kafka's ssl.truststore.location.
func spellings(client, name string) (names []string) {
	for _, prefix := range []string{client + ".properties.", client + ".", "properties.", ""} {
		names = append(names, "spring.kafka."+prefix+name)
	}
	return names
}

// kafkaProperty finds a property of Kafka's Java clients. cmrelay has one connection, so the consumer's value counts.
func kafkaProperty(name string, usual ...onap) finder {
	return func(p *spring.Properties) (*spring.Value, error) {
		consumer, err := firstOf(spellings("consumer", name), usual...)(p)
		producer, producerErr := firstOf(spellings("producer", name), usual...)(p)
		if consumer == nil && err == nil {
			return producer, producerErr
		}
		if consumer != nil && producer != nil && consumer.Text != producer.Text {
			p.Warn("%s has no effect: cmrelay reads and writes on one connection, and %s counts for both", producer.Source, consumer.Source)
		}
		return consumer, err
	}
}

// bootstrapServers refuses a producer that has brokers of its own, since those may be another cluster.
func bootstrapServers() onap {
	const name = "bootstrap-servers"
	usual := property("spring.kafka."+name, "KAFKA_BOOTSTRAP_SERVER")
	return onap{usual.names, func(p *spring.Properties) (*spring.Value, error) {
		read, err := kafkaProperty(name, usual)(p)
		written, _ := firstOf(spellings("producer", name)[:2])(p)
		if read == nil || written == nil || shareABroker(read.Text, written.Text) {
			return read, err
		}
		return nil, fmt.Errorf("%s and %s have no broker in common, and cmrelay reads and writes on one cluster: name it in --brokers", written.Source, read.Source)
	}}
}

func shareABroker(a, b string) bool {
	var first, second []string
	if brokers(&first)(a) != nil || brokers(&second)(b) != nil {
		return true // A bad address is reported when the value is applied.
	}
	return slices.ContainsFunc(first, func(broker string) bool { return slices.Contains(second, broker) })
}

func groupID() onap {
	usual := property("spring.kafka.consumer.group-id", "NCMP_CONSUMER_GROUP_ID")
	return onap{usual.names, firstOf(spellings("consumer", "group-id")[:3], usual)}
}
