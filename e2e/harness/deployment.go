package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The replicas' --session-timeout. A write that takes half of it is made again, and without
// transactions arrives twice, so it is long unless a test has to wait for it.
const (
	longSession  = 2 * Patience // so no wait ends because a session did
	shortSession = 3 * time.Second
)

// Deployment is one test's own topics, group and replicas, on a cluster that it may share.
type Deployment struct {
	Cluster *Cluster
	Prefix  string // of all its topics, groups and transactional ids

	Group, Source, Common, Requests, Responses string
	// Lifecycle is a topic that only the tests that need it create.
	Lifecycle string

	Binary  string   // the cmrelay that its next replicas and commands run; at first the one under test
	Brokers []string // where its replicas connect
	Flags   []string // added to each `cmrelay run`
	Env     []string // added to the environment of each replica and command

	t        testing.TB
	session  time.Duration
	client   *kgo.Client
	replies  *Tail
	replicas []*Replica
}

// Deploy creates the four topics that cmrelay needs, with three source partitions, and one for each client.
// It starts no replica.
func Deploy(t testing.TB, cluster *Cluster, clients ...string) *Deployment {
	t.Helper()
	d := DeployBare(t, cluster)
	d.CreateTopics(3, d.Source, d.Common)
	d.CreateTopics(1, d.Requests, d.Responses)
	d.AddClients(clients...)
	return d
}

// DeployBare chooses the names, and leaves it to the test to create the topics.
func DeployBare(t testing.TB, cluster *Cluster) *Deployment {
	t.Helper()
	path, err := Binary() // here, so that building uses up no step's patience
	Check(t, err)
	prefix := "t" + randomName() + "-"
	d := &Deployment{
		Cluster: cluster, Prefix: prefix, Binary: path, Brokers: cluster.Brokers, t: t, session: longSession,
		Group: prefix + "relay", Source: prefix + "source", Common: prefix + "common",
		Requests: prefix + "subscription", Responses: prefix + "response", Lifecycle: prefix + "lifecycle",
	}
	t.TempDir() // Cleanups run in reverse, so the test's folders now outlive the replicas that write to them.
	t.Cleanup(d.close)
	d.client = d.Client()
	return d
}

func (d *Deployment) close() {
	for i, r := range d.replicas {
		r.Kill()
		if err := r.Race(); err != nil {
			d.t.Errorf("replica %d: %v", i, err)
		}
		if d.t.Failed() {
			lines := strings.SplitAfter(r.Log(), "\n")
			d.t.Logf("the log of replica %d ends:\n%s", i, strings.Join(lines[max(0, len(lines)-40):], ""))
		}
	}
	if topics := d.Topics(); len(topics) > 0 && !d.Cluster.brief {
		Check(d.t, d.Cluster.DeleteTopics(Context(d.t), topics...))
	}
}

// ShortSessions is for a test that waits for a dead replica to be missed, or for a write to time out.
func (d *Deployment) ShortSessions() { d.session = shortSession }

// Topic is a client's topic.
func (d *Deployment) Topic(client string) string { return d.Prefix + "to-" + client }

// DeadLetters is the topic of dead letters.
func (d *Deployment) DeadLetters() string { return d.Group + "-dead-letters" }

// Topics lists the deployment's topics that exist.
func (d *Deployment) Topics() []string {
	d.t.Helper()
	listed, err := d.Cluster.Admin.ListTopics(Context(d.t))
	Check(d.t, err)
	return slices.DeleteFunc(listed.Names(), func(topic string) bool { return !strings.HasPrefix(topic, d.Prefix) })
}

// CreateTopics creates topics with the broker's default settings.
func (d *Deployment) CreateTopics(partitions int, topics ...string) {
	d.t.Helper()
	if len(topics) > 0 {
		Check(d.t, d.Cluster.CreateTopics(Context(d.t), partitions, nil, topics...))
	}
}

// AddClients creates each client's topic, with two partitions.
func (d *Deployment) AddClients(clients ...string) {
	d.t.Helper()
	var topics []string
	for _, client := range clients {
		topics = append(topics, d.Topic(client))
	}
	d.CreateTopics(2, topics...)
}

// Client opens a Kafka client that is closed with the test.
func (d *Deployment) Client(opts ...kgo.Opt) *kgo.Client {
	d.t.Helper()
	client, err := d.Cluster.Client(opts...)
	Check(d.t, err)
	d.t.Cleanup(client.Close)
	return client
}

// Settings gives the deployment's brokers and names as CMRELAY_ variables, so that any flag overrides them.
func (d *Deployment) Settings() []string {
	return append([]string{
		"CMRELAY_CACHE_PARTITIONS=4", // Making and reading the default's 16 would be most of a test's work.
		"CMRELAY_BROKERS=" + strings.Join(d.Brokers, ","),
		"CMRELAY_GROUP=" + d.Group,
		"CMRELAY_SOURCE_TOPIC=" + d.Source,
		"CMRELAY_COMMON_TOPIC=" + d.Common,
		"CMRELAY_SUBSCRIPTION_TOPIC=" + d.Requests,
		"CMRELAY_RESPONSE_TOPIC=" + d.Responses,
		"CMRELAY_LIFECYCLE_TOPIC=" + d.Lifecycle,
		"CMRELAY_CLIENT_TOPIC=" + d.Topic("{client}"),
		"CMRELAY_TRANSACTION_ID_PREFIX=" + d.Prefix + "tx-",
		"CMRELAY_SESSION_TIMEOUT=" + d.session.String(),
		"CMRELAY_STATE_DIR=" + d.t.TempDir(),
	}, d.Env...)
}

// Launch starts a replica with a state folder of its own, and doesn't wait until it is ready.
func (d *Deployment) Launch(flags ...string) *Replica {
	d.t.Helper()
	return d.launch(d.Brokers, flags)
}

func (d *Deployment) launch(brokers, flags []string) *Replica {
	d.t.Helper()
	// The brokers are a flag too, so that no fault in reading the environment can send it to the default address.
	flags = slices.Concat([]string{"--brokers=" + strings.Join(brokers, ",")}, d.Flags, flags)
	r, err := StartReplicaOf(Context(d.t), d.Binary, d.Settings(), flags...)
	Check(d.t, err)
	d.replicas = append(d.replicas, r)
	return r
}

// Start starts a replica and waits until it is ready.
func (d *Deployment) Start(flags ...string) *Replica {
	d.t.Helper()
	r := d.Launch(flags...)
	Check(d.t, r.AwaitReady(Context(d.t)))
	return r
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a cmrelay command against the deployment, to its end.
func (d *Deployment) Run(stdin string, args ...string) Result {
	d.t.Helper()
	cmd := CommandOf(Context(d.t), d.Binary, args...)
	var stdout, stderr bytes.Buffer
	cmd.Env = append(cmd.Env, d.Settings()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Check(d.t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Publish writes records, in order, and waits for the broker. A record without a topic goes to the source.
func (d *Deployment) Publish(records ...*kgo.Record) {
	d.t.Helper()
	for _, record := range records {
		if record.Topic == "" {
			record.Topic = d.Source
		}
	}
	Check(d.t, d.client.ProduceSync(Context(d.t), records...).FirstErr())
}

// Read returns the committed records that a topic holds now. It waits for open transactions.
func (d *Deployment) Read(topic string) []*kgo.Record {
	d.t.Helper()
	records, err := d.Cluster.Read(Context(d.t), topic)
	Check(d.t, err)
	return records
}

// Drain waits until the forwarder has committed all that the source holds. What it has not written by then, it
// will not write, unless the client is suspended.
func (d *Deployment) Drain() {
	d.t.Helper()
	ctx := Context(d.t)
	Check(d.t, Until(ctx, func() error {
		lag, err := d.Cluster.Lag(ctx, d.Group, d.Source)
		if err == nil && lag > 0 {
			return fmt.Errorf("%d source records are not committed", lag)
		}
		return err
	}))
}

// DrainHeld is Drain, and then waits until no event is held. A fault may suspend a healthy topic for a while, and its
// events are then committed before they are delivered.
func (d *Deployment) DrainHeld() {
	d.t.Helper()
	d.Drain()
	Eventually(d.t, func() error {
		committed, err := d.Cluster.Admin.FetchOffsets(Context(d.t), d.Group)
		for partition, offset := range committed[d.Source] {
			if strings.HasPrefix(offset.Metadata, "cmrelay-held/") {
				return fmt.Errorf("events of partition %d are held", partition)
			}
		}
		return errors.Join(err, committed.Error())
	})
}

// Metrics scrapes the replicas that are alive, and adds their series up.
func (d *Deployment) Metrics() Metrics {
	d.t.Helper()
	sum := Metrics{}
	for _, r := range d.replicas {
		if r.Alive() == nil {
			metrics, err := r.Metrics(Context(d.t))
			Check(d.t, err)
			for series, value := range metrics {
				sum[series] += value
			}
		}
	}
	return sum
}

// AwaitMetric waits until a metric, summed over the live replicas, has this value.
func (d *Deployment) AwaitMetric(want float64, name string, labels ...string) {
	d.t.Helper()
	Eventually(d.t, func() error {
		if got := d.Metrics().Sum(name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}
