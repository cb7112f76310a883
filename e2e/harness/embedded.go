package harness

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

func (c *Cluster) startEmbedded(_ context.Context, opts Options) error {
	var node int
	listen := func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		advertised, err := net.ResolveTCPAddr(network, opts.Advertise(node, listener.Addr().String()))
		node++
		if opts.Security != nil {
			listener = recordingListener{listener, &c.accepted}
		}
		return advertisedListener{listener, advertised}, err
	}
	settings := []kfake.Opt{
		kfake.NumBrokers(opts.Nodes),
		kfake.ListenFn(listen),
		kfake.DefaultNumPartitions(1),
		kfake.AllowAutoTopicCreation(), // as Apache Kafka does by default
		kfake.GroupMinSessionTimeout(500 * time.Millisecond),
		kfake.BrokerConfigs(opts.Properties),
		kfake.EnableACLs(),
		// Declaring a user is kfake's only way to start with ACLs.
		kfake.User("PLAIN", "ANONYMOUS", randomName(), allRights()...),
	}
	if s := opts.Security; s != nil {
		settings = append(settings, kfake.TLS(&tls.Config{GetConfigForClient: s.serverTLS}))
		c.login = []kgo.Opt{kgo.Dialer(s.dial)}
		if s.Mechanism != "" {
			admin := plain.Auth{User: "harness", Pass: randomName()}
			settings = append(settings, kfake.EnableSASL(), kfake.Superuser("PLAIN", admin.User, admin.Pass))
			for user, password := range s.Users {
				settings = append(settings, kfake.User(s.Mechanism, user, password))
			}
			c.login = append(c.login, kgo.SASL(admin.AsMechanism()))
		}
	}
	if opts.OnDisk {
		var err error
		if c.dir, err = os.MkdirTemp("", "cmrelay-kfake-"); err != nil {
			return err
		}
		address, _ := netip.ParseAddrPort(FreeAddress())
		settings = append(settings, kfake.DataDir(c.dir), kfake.Ports(int(address.Port())))
	}
	c.fakeSettings = settings
	fake, err := kfake.NewCluster(settings...)
	if err != nil {
		return fmt.Errorf("start the embedded broker: %w", err)
	}
	c.Fake, c.Brokers, c.Direct = fake, fake.ListenAddrs(), fake.ListenAddrs()
	return c.connect()
}

func allRights() []kfake.ACL {
	var acls []kfake.ACL
	for _, resource := range []kmsg.ACLResourceType{
		kmsg.ACLResourceTypeCluster, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId,
	} {
		acls = append(acls, kfake.ACL{
			Resource: resource, Name: "*", Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationAll, Allow: true,
		})
	}
	return acls
}

// kfake advertises whatever its listener gives as its address.
type advertisedListener struct {
	net.Listener
	advertised net.Addr
}

func (l advertisedListener) Addr() net.Addr { return l.advertised }

type recordingListener struct {
	net.Listener
	accepted *sync.Map
}

func (l recordingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Store(conn, nil)
	}
	return conn, err
}
