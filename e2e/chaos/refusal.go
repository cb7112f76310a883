package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// refuseCopies makes the topics of the refusing clients too small for any copy. They get the same events,
// and refuse at the same time, so that dead letters share a value.
func (d *deployment) refuseCopies(ctx context.Context, rng random) error {
	o := &outage{from: time.Now(), refusing: true}
	defer func() { o.to = time.Now() }()
	var topics []string
	for i, r := range roles() {
		if c := d.topics[i]; r.refuses {
			topics, c.outages = append(topics, c.topic), append(c.outages, o)
		}
	}
	if err := d.brokers.alterSizeLimit(ctx, kadm.AlterConfig{Op: kadm.SetConfig, Value: new("100")}, topics); err != nil {
		return err
	}
	pause(ctx, rng.between(time.Second, 12*time.Second))
	err := d.brokers.alterSizeLimit(ctx, kadm.AlterConfig{Op: kadm.DeleteConfig}, topics)
	time.Sleep(inFlightGrace) // the run's last events must not meet a broker that still has the limit
	return err
}

func (b *brokers) alterSizeLimit(ctx context.Context, change kadm.AlterConfig, topics []string) error {
	change.Name = "max.message.bytes"
	return retry(ctx, func(ctx context.Context) error {
		altered, err := b.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{change}, topics...)
		for _, topic := range altered {
			err = errors.Join(err, topic.Err)
		}
		return err
	})
}
