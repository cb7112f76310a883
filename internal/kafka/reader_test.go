package kafka

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
)

// A request that is read under the old topic's id would be executed again under the new one's.
func TestABoundedReaderDoesNotStartOnALaterTopicOfItsName(t *testing.T) {
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "asks"))
	check(broker, err)
	defer broker.Close()
	client, err := Connection{Brokers: broker.ListenAddrs()}.Client()
	check(client, err)
	defer client.Close()
	found, err := describe(t.Context(), client, "asks")
	check(found, err)
	reader := BoundedReader(client, found["asks"], Partition{Topic: "asks"})

	admin := kadm.NewClient(client)
	check(admin.DeleteTopic(t.Context(), "asks"))
	check(admin.CreateTopic(t.Context(), 1, 1, nil, "asks"))
	if _, err := reader.Read(t.Context(), 0, 0); !errors.Is(err, ErrRecreated) {
		t.Errorf("got %v, want %v", err, ErrRecreated)
	}
}
