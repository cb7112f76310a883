package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/internal/settings"
)

// Verdict is the result of a check.
type Verdict string

// The verdicts. A fault stops cmrelay or a client; a warning may cost something later.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Fault   Verdict = "fault"
)

// Finding is what one check found.
type Finding struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Remedy  string  `json:"remedy,omitempty"`
	// Reassignment is set if the remedy needs one.
	Reassignment *Reassignment `json:"reassignment,omitempty"`
}

type doctor struct {
	cfg      settings.Config
	client   *kgo.Client
	admin    *kadm.Client
	brokers  kadm.BrokerDetails
	findings []Finding
	// sourceReplicas is 0 if there is no source. placements give as many to the topics that have fewer.
	sourceReplicas int
	placements     []placement
	// cacheInUse and cached, which counts the cm-handles with data sync on, are set by checkClients.
	cacheInUse bool
	cached     int
}

// Examine checks whether a replica with these settings, and this user's rights, could work. It creates no topic
// and its only records are questions to the cache's owners.
func Examine(ctx context.Context, cfg settings.Config) ([]Finding, error) {
	if err := Ping(ctx, cfg.Connection); err != nil {
		detail, remedy, _ := strings.Cut(err.Error(), "\n")
		return []Finding{{Subject: "connection", Verdict: Fault, Detail: detail, Remedy: remedy}}, nil
	}
	client, err := cfg.Connection.Client(kgo.RetryTimeout(5 * time.Second))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	d := &doctor{cfg: cfg, client: client, admin: kadm.NewClient(client)}
	if err := d.checkBrokers(ctx); err != nil || d.findings[0].Verdict == Fault {
		return d.findings, err
	}
	for _, check := range []func(context.Context) error{d.checkTopics, d.checkLifecycle, d.checkLosses, d.checkClients, d.checkPlugins, d.checkSplit, d.checkGroups, d.checkWayBack, d.checkSession, d.checkTransactions, d.checkNCMP, d.checkCache} {
		if err := check(ctx); err != nil {
			return d.findings, err
		}
	}
	return d.findings, nil
}

func (d *doctor) report(subject string, verdict Verdict, detail, remedy string) {
	d.findings = append(d.findings, Finding{Subject: subject, Verdict: verdict, Detail: detail, Remedy: remedy})
}

func (d *doctor) checkBrokers(ctx context.Context) (err error) {
	if d.brokers, err = d.admin.ListBrokers(ctx); err != nil {
		return fmt.Errorf("list the brokers: %w", err)
	}
	for _, broker := range d.brokers {
		if _, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, d.client.Broker(int(broker.NodeID))); err != nil {
			d.report("connection", Fault, fmt.Sprintf("broker %d says that it is at %s:%d, but: %v", broker.NodeID, broker.Host, broker.Port, err),
				"set the broker's advertised.listeners to an address that works from here")
		}
	}
	if len(d.findings) == 0 {
		d.report("connection", OK, count(len(d.brokers), "broker"), "")
	}
	return nil
}

func (d *doctor) checkTransactions(ctx context.Context) error {
	const subject = "transactions"
	verdict, aside := Fault, ""
	if !d.cfg.ExactlyOnce && d.cacheInUse {
		aside = "the cache, snapshots and notices wait for transactions: "
	} else if !d.cfg.ExactlyOnce {
		verdict, aside = Warning, "before using the cache, snapshots, notices or --exactly-once, "
	}
	replication := fmt.Sprintf("%sset the brokers' transaction.state.log.replication.factor and transaction.state.log.min.isr to at most %d", aside, len(d.brokers))
	if factor := d.brokerNumber(ctx, "transaction.state.log.replication.factor"); factor > len(d.brokers) && !d.exists(ctx, "__transaction_state") {
		d.report(subject, verdict, fmt.Sprintf("the transaction log needs %d brokers, and there are %d", factor, len(d.brokers)), replication)
		return nil
	}
	// An id of its own, so that no replica is fenced.
	id := d.cfg.TransactionIDPrefix + d.cfg.Names.Group + "-doctor"
	producer, err := d.cfg.Connection.Client(kgo.TransactionalID(id), kgo.TransactionTimeout(d.cfg.SessionTimeout))
	if err != nil {
		return err
	}
	defer producer.Close()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	switch _, _, err := producer.ProducerID(ctx); {
	case err == nil:
		d.report(subject, OK, "the brokers gave a transactional producer id", "")
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		d.report(subject, verdict, "this user may not use the id "+id, aside+"allow Write on transactional ids with the prefix "+d.cfg.TransactionIDPrefix+d.cfg.Names.Group)
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		d.report(subject, verdict, err.Error(), aside+"lower --session-timeout to the brokers' transaction.max.timeout.ms")
	default:
		d.report(subject, verdict, "no broker coordinates them: "+err.Error(), replication)
	}
	return nil
}

// brokerNumber is a broker's setting, or 0 if this user may not read it.
func (d *doctor) brokerNumber(ctx context.Context, name string) int {
	configs, _ := d.admin.DescribeBrokerConfigs(ctx, d.brokers[0].NodeID)
	for _, broker := range configs {
		number, _ := strconv.Atoi(setting(broker, name))
		return number
	}
	return 0
}

func (d *doctor) exists(ctx context.Context, topic string) bool { return d.partitions(ctx, topic) > 0 }

func (d *doctor) partitions(ctx context.Context, topic string) int {
	found, _ := d.admin.ListTopicsWithInternal(ctx, topic)
	return len(found[topic].Partitions)
}

func setting(resource kadm.ResourceConfig, name string) string {
	if i := slices.IndexFunc(resource.Configs, func(c kadm.Config) bool { return c.Key == name }); i >= 0 {
		return resource.Configs[i].MaybeValue()
	}
	return ""
}

// lacking names the needed operations that a broker's list leaves out. An empty list means that it didn't say.
func lacking(allowed []kadm.ACLOperation, needed ...kadm.ACLOperation) string {
	if len(allowed) == 0 || slices.Contains(allowed, kadm.OpAll) {
		return ""
	}
	return operations(slices.DeleteFunc(slices.Clone(needed), func(op kadm.ACLOperation) bool { return slices.Contains(allowed, op) }))
}

func operations(ops []kadm.ACLOperation) string {
	spelled := map[kadm.ACLOperation]string{kadm.OpRead: "Read", kadm.OpWrite: "Write", kadm.OpDescribeConfigs: "DescribeConfigs"}
	var names []string
	for _, op := range ops {
		names = append(names, spelled[op])
	}
	return strings.Join(names, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
