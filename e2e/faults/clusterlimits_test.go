package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestAClusterThatCapsRetentionAndRefusesCodecs(t *testing.T) {
	t.Parallel()
	for name, taken := range map[string][]kgo.CompressionCodecType{
		"all but zstd": {kgo.CodecGzip, kgo.CodecSnappy, kgo.CodecLz4},
		"none":         nil,
	} {
		t.Run(name, func(t *testing.T) {
			const threeDays = "259200000"
			d := suite.Deploy(t, "A", "S")
			proxy := d.Proxy()
			proxy.CreateTopicPolicy(func(setting, value string) bool {
				millis, _ := strconv.Atoi(value)
				return setting != "retention.ms" || millis > 0 && millis <= 259200000
			})
			proxy.TakeOnlyCodecs(taken...)
			d.Brokers = []string{proxy.Address()}
			d.Env = append(d.Env, "CMRELAY_SPLIT_PARTITIONS=2")
			d.Start("--exactly-once", "--compression=zstd")
			for topic, want := range map[string]string{"-audit": threeDays, "-split": threeDays, "-cache-input": "86400000"} {
				steps.AwaitTopicConfig(t, d, d.Group+topic, "retention.ms", want)
			}

			// Each of these is long enough to be worth compressing.
			steps.MustRun(t, d, "subscription", "create", "A-1", "--target=CH-1", "--target="+strings.Repeat("ch", 200))
			data := `{"text":"` + strings.Repeat("x", 2000) + `"}`
			steps.LoadDevice(t, d, "CH-1", data)
			steps.SubscribeSynced(t, d, "S-1", []string{"CH-1"})
			synced := steps.FollowStreams(t, d, "S")
			synced.Next("CH-1", "snapshot 1/1 "+data, "synced S-1")
			d.Publish(harness.Event("CH-1", 1, steps.Padding(2000)), harness.Event("CH-1", 2, steps.Padding(3000)))
			synced.Next("CH-1", "event 1", "event 2")
			steps.WantIDs(t, "A", d.Await(d.Topic("A"), 2), 1, 2)
			wantNoDeadLetter(t, d)
			if proxy.Faults() == 0 {
				t.Error("no batch was refused")
			}
			steps.CommandSays(t, d, 0, "doctor", "it keeps records for 72 hours, and not for 8904")
		})
	}
}

func TestAnEventThatFitsTheSourceOnlyCompressedIsDelivered(t *testing.T) {
	suite.InBothModes(t, []string{"A", "S", "H"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		if exactlyOnce {
			d.Flags = append(d.Flags, "--split-partitions=2")
		}
		d.Start()
		d.Subscribe("A-1", []string{"CH-1"}, "/large")
		d.Subscribe("H-1", []string{"CH-1"})
		steps.LoadDevice(t, d, "CH-1", `{"p":0}`)
		steps.SubscribeSynced(t, d, "S-1", []string{"CH-1"})
		steps.AwaitSynced(t, d, "S", "S-1", 1)
		mend := steps.BreakTopic(t, d, "forbidden", d.Topic("H"))
		d.AwaitMetric(1, steps.SuspendedGauge)

		// The second repeats itself too far apart for any codec but zstd with a long window.
		texts := []string{strings.Repeat("x", 2e6), strings.Repeat(steps.Noise(250_000), 8)}
		producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.WithCompressor(harness.JavaZstd{}), kgo.ProducerBatchMaxBytes(3<<20))
		for id, text := range texts {
			event := harness.Event("CH-1", id, harness.Edit("merge", "/large", fmt.Sprintf(`{"text%d":%q}`, id, text)), harness.Change("/other"))
			harness.Check(t, producer.ProduceSync(harness.Context(t), event).FirstErr())
		}
		wantBoth := func(topic string, times int) {
			t.Helper()
			tail := d.Tail(topic)
			harness.EventuallyTrue(t, topic+" has the events", func() bool {
				wantNoDeadLetter(t, d)
				return !slices.ContainsFunc(texts, func(text string) bool {
					return len(slices.DeleteFunc(slices.Clone(tail.Records()), func(r *kgo.Record) bool { return !strings.Contains(string(r.Value), text) })) < times
				})
			})
		}
		for _, topic := range []string{d.Topic("A"), d.Common, d.Topic("S")} {
			wantBoth(topic, 1)
		}
		mend()
		wantBoth(d.Topic("H"), 1)
		steps.MustRun(t, d, "subscription", "resync", "A-1", "--from=1h")
		wantBoth(d.Topic("A"), 2)
		if cached := steps.MustRun(t, d, "cache", "get", "CH-1", "-r"); !json.Valid([]byte(cached)) || !strings.Contains(cached, texts[1]) {
			t.Errorf("the cache has %.200s", cached)
		}
	})
}
