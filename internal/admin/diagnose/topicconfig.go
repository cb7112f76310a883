package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// usualMessageBytes is just under Kafka's default max.message.bytes. A topic with less refuses ordinary requests and events.
const usualMessageBytes = 1_000_000

// judgeConfig compares an existing topic's settings with those that cmrelay would give it on this cluster.
// A replica can't change them, as the least ACLs lack AlterConfigs.
func (d *doctor) judgeConfig(ctx context.Context, topic kafka.OwnTopic, config kadm.ResourceConfig) (verdict Verdict, detail, remedy string) {
	wanted := topic.Config()
	if len(shortfalls(config, wanted)) == 0 {
		return OK, d.shortRetention(topic, config), ""
	}
	// A broker applies its policy only to a name that is free.
	other := topic
	other.Name += "-doctor"
	allowed, err := other.AllowedConfig(ctx, d.admin)
	if err != nil {
		allowed = wanted
	}
	short := shortfalls(config, allowed)
	if len(short) == 0 {
		return OK, d.shortRetention(topic, config) + refusedSettings(wanted, allowed), ""
	}
	var details, changes []string
	verdict = Warning
	for _, name := range short {
		changes = append(changes, name+"="+allowed[name])
		effect := "dropped data stays readable for longer, and a start may read more"
		if name == "max.message.bytes" {
			effect = "a larger record waits, or its request is refused"
			if topic.Name == d.cfg.Names.DeadLetters() {
				effect = "a larger dead letter loses its value"
			}
			if limit, _ := strconv.Atoi(setting(config, name)); limit < usualMessageBytes {
				verdict = Fault
			}
		}
		details = append(details, fmt.Sprintf("its %s is %s, so %s", name, setting(config, name), effect))
	}
	return verdict, strings.Join(details, "; "), "set " + strings.Join(changes, ",") + " on it"
}

// shortRetention goes at the end of a finding. The split topic's retention is the source's, which is unknown here.
func (d *doctor) shortRetention(topic kafka.OwnTopic, config kadm.ResourceConfig) string {
	millis, err := strconv.ParseInt(setting(config, "retention.ms"), 10, 64)
	if err != nil || millis < 0 || millis >= topic.Retention.Milliseconds() || topic.Name == d.cfg.Names.Split() {
		return ""
	}
	return fmt.Sprintf("; it keeps records for %d hours, and not for %.0f", millis/time.Hour.Milliseconds(), topic.Retention.Hours())
}

// shortfalls names the settings in which a topic does worse than wanted.
func shortfalls(config kadm.ResourceConfig, wanted kafka.TopicConfig) (short []string) {
	for _, name := range []string{"max.message.bytes", "max.compaction.lag.ms", "segment.ms"} {
		have, haveErr := strconv.ParseInt(setting(config, name), 10, 64)
		want, wantErr := strconv.ParseInt(wanted[name], 10, 64)
		switch {
		case haveErr != nil || wantErr != nil:
		case name == "max.message.bytes" && have < want, name != "max.message.bytes" && have > want:
			short = append(short, name)
		}
	}
	return short
}

// refusedSettings goes at the end of a finding. It is empty if the cluster allows all that is wanted.
func refusedSettings(wanted, allowed kafka.TopicConfig) string {
	var refused []string
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[name] != allowed[name] {
			refused = append(refused, name+"="+wanted[name])
		}
	}
	if len(refused) == 0 {
		return ""
	}
	return "; it does without " + strings.Join(refused, ", ") + ", which the cluster refuses"
}
