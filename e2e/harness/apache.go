package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
)

// node is one Apache Kafka process, both broker and controller.
type node struct {
	internal, client, controller string // listeners
	config                       string
	jvm                          []string
	process                      *Process
}

func (c *Cluster) startApache(ctx context.Context, opts Options) error {
	var err error
	if c.dir, err = os.MkdirTemp("", "cmrelay-kafka-"); err != nil {
		return err
	}
	jvm := []string{"-Xmx" + cmp.Or(opts.Heap, "512m")}
	if !opts.FullJIT {
		jvm = append(jvm, QuickJVM()...)
	}
	var voters []string
	for i := range opts.Nodes {
		n := &node{
			internal: FreeAddress(), client: FreeAddress(), controller: FreeAddress(),
			config: filepath.Join(c.dir, fmt.Sprintf("node%d.properties", i)), jvm: jvm,
		}
		c.nodes = append(c.nodes, n)
		c.Direct = append(c.Direct, n.internal)
		c.Brokers = append(c.Brokers, opts.Advertise(i, n.client))
		voters = append(voters, fmt.Sprintf("%d@%s", i, n.controller))
	}
	if _, err := Classpath(ctx); err != nil {
		return err
	}
	var starting errgroup.Group
	for i, n := range c.nodes {
		starting.Go(func() error {
			if err := c.configure(i, strings.Join(voters, ","), opts); err != nil {
				return err
			}
			if err := n.format(ctx); err != nil {
				return err
			}
			return n.start(ctx)
		})
	}
	if err := errors.Join(starting.Wait(), c.connect()); err != nil {
		return err
	}
	if err := c.awaitBrokers(ctx); err != nil {
		return err
	}
	return c.prepare(ctx, opts)
}

func (c *Cluster) configure(i int, voters string, opts Options) error {
	n, replicas, inSync := c.nodes[i], strconv.Itoa(min(opts.Nodes, 3)), strconv.Itoa(min(opts.Nodes, 2))
	properties := map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(i),
		"controller.quorum.voters":       voters,
		"listeners":                      fmt.Sprintf("INTERNAL://%s,CLIENT://%s,CONTROLLER://%s", n.internal, n.client, n.controller),
		"advertised.listeners":           fmt.Sprintf("INTERNAL://%s,CLIENT://%s", n.internal, c.Brokers[i]),
		"listener.security.protocol.map": "INTERNAL:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,CLIENT:" + opts.Security.protocol(),
		"inter.broker.listener.name":     "INTERNAL",
		"controller.listener.names":      "CONTROLLER",
		"log.dirs":                       c.logDir(i),

		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		// Only until prepare has put an ACL on every resource.
		"allow.everyone.if.no.acl.found": "true",
		// Until the ACLs are loaded only a super user may speak to a controller, and Forbid would not bind an anonymous one.
		"super.users":                                      "User:node",
		"sasl.mechanism.controller.protocol":               "PLAIN",
		"listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
		"listener.name.controller.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required ` +
			`username="node" password="node" user_node="node";`,

		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"min.insync.replicas":                      inSync,
		"transaction.state.log.min.isr":            inSync,
		"offsets.topic.num.partitions":             "3",
		"transaction.state.log.num.partitions":     "3",

		"group.initial.rebalance.delay.ms":                            "0",
		"group.min.session.timeout.ms":                                "500",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
		"log.cleaner.backoff.ms":                                      "500",
		"log.cleaner.dedupe.buffer.size":                              "16777216",
		"log.segment.delete.delay.ms":                                 "1000",
	}
	if opts.Nodes == 1 {
		// With nobody to take over, a busy machine must not make the controller fence its only broker.
		properties["broker.session.timeout.ms"] = "120000"
	}
	maps.Copy(properties, opts.Security.properties())
	maps.Copy(properties, opts.Properties)
	var text strings.Builder
	for name, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", name, value)
	}
	return os.WriteFile(n.config, []byte(text.String()), 0o600)
}

func (n *node) format(ctx context.Context) error {
	const clusterID = "Y21yZWxheS1lMmUtdGVzdA" // any 16 bytes in base64
	cmd, err := Java(ctx, append(QuickJVM(), "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", n.config)...)
	if err != nil {
		return err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("format a broker's storage: %w\n%s", err, out)
	}
	return nil
}

func (n *node) start(ctx context.Context) error {
	// The broker outlives the context that bounds its start.
	cmd, err := Java(context.WithoutCancel(ctx), append(append([]string{}, n.jvm...), "kafka.Kafka", n.config)...)
	if err != nil {
		return err
	}
	n.process, err = StartProcess(cmd)
	return err
}

func (c *Cluster) awaitBrokers(ctx context.Context) error {
	return Until(ctx, func() error {
		running := 0
		for _, n := range c.nodes {
			if n.process == nil {
				continue
			}
			if err := n.process.Alive(); err != nil {
				return fmt.Errorf("a broker: %w\n%s", err, n.process.Log())
			}
			running++
		}
		brokers, err := c.Admin.ListBrokers(ctx)
		if err == nil && len(brokers) < running {
			return fmt.Errorf("%d of %d brokers have joined", len(brokers), running)
		}
		return err
	})
}

// prepare sets the ACLs and users, and has the coordinators' topics made, which the first test would otherwise wait for.
func (c *Cluster) prepare(ctx context.Context, opts Options) error {
	all := kadm.NewACLs().Allow(anonymous).AllowHosts("*").Clusters().Topics("*").Groups("*").TransactionalIDs("*").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll)
	if err := c.AddACLs(ctx, all); err != nil {
		return err
	}
	if opts.Security != nil {
		for user, password := range opts.Security.Users {
			if err := c.SetPassword(ctx, opts.Security.Mechanism, user, password); err != nil {
				return err
			}
		}
	}
	// Some tests set up a cluster that can't have a transaction log.
	if _, custom := opts.Properties["transaction.state.log.replication.factor"]; !custom {
		if err := Until(ctx, func() error { return c.Admin.FindTxnCoordinators(ctx, "harness").Error() }); err != nil {
			return err
		}
	}
	return Until(ctx, func() error {
		if _, err := c.Admin.FetchOffsets(ctx, "harness"); !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		return nil
	})
}

// KillBroker ends a node of Apache Kafka with SIGKILL.
func (c *Cluster) KillBroker(i int) {
	if n := c.nodes[i]; n.process != nil {
		n.process.Kill()
		n.process = nil
	}
}

// ReplaceDisk gives a killed node an empty one.
func (c *Cluster) ReplaceDisk(ctx context.Context, i int) error {
	if err := os.RemoveAll(c.logDir(i)); err != nil {
		return err
	}
	return c.nodes[i].format(ctx)
}

func (c *Cluster) logDir(i int) string { return filepath.Join(c.dir, fmt.Sprintf("node%d", i)) }

// RestartBroker starts a killed node on its old data and ports, and waits until the cluster lists it.
func (c *Cluster) RestartBroker(ctx context.Context, i int) error {
	if err := c.nodes[i].start(ctx); err != nil {
		return err
	}
	err := Until(ctx, func() error {
		conn, err := net.Dial("tcp", c.nodes[i].internal)
		if err != nil {
			return errors.Join(err, c.nodes[i].process.Alive())
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("restart a broker: %w\n%s", err, c.nodes[i].process.Log())
	}
	return c.awaitBrokers(ctx)
}

// Broker is the process of a node of Apache Kafka, or nil while it is killed.
func (c *Cluster) Broker(i int) *Process { return c.nodes[i].process }

func (c *Cluster) stopApache() {
	for i := range c.nodes {
		c.KillBroker(i)
	}
	if c.dir != "" {
		_ = os.RemoveAll(c.dir)
	}
}

// FreeAddress returns a loopback address that nothing listens on. Its port is below the range
// of outgoing connections, one of which could otherwise take it while a broker is down.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}
