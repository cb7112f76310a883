package settings

import (
	"crypto/tls"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Config describes a deployment, and how one of its replicas works.
type Config struct {
	Connection kafka.Connection
	Names      topics.Names
	Roles      Roles
	NCMP       NCMP

	// TellPlugins is the plugins' format, and empty when it is off.
	TellPlugins string
	Plugins     []string

	RegisteredOnly bool

	Notifications, ExactlyOnce  bool
	Concurrency, MaxPollRecords int
	TransactionIDPrefix         string
	InstanceID                  string
	Compression                 string
	StateDir                    string
	SessionTimeout              time.Duration
	ListKeys                    path.ListKeys
	KeyRule                     keyrule.Rule
	SplitPartitions             int
	BatchInterval               time.Duration
	CachePartitions             int
	StandbyReplicas             int
}

// Roles says which processors a replica runs.
type Roles struct{ Subscriptions, Forward, Cache bool }

// Forwards reports whether the replica runs the forwarder. With a split topic it does so even
// while notifications are off, so that the topic can be drained.
func (c Config) Forwards() bool { return c.Roles.Forward && (c.Notifications || c.SplitPartitions > 0) }

// TellsPlugins reports whether the replica takes part in telling the plugins.
func (c Config) TellsPlugins() bool { return c.Roles.Subscriptions && c.TellPlugins != "" }

// HTTP says where to listen, and who may see the pages on any address but loopback.
type HTTP struct {
	Address string
	TLS     func() *tls.Config // nil for plain HTTP
	// Admin may do everything, and ReadOnly can change nothing.
	Admin, ReadOnly Login
	Pprof           bool
}

// Login is a user of HTTP basic authentication. Without a name there is none.
type Login struct {
	Username string
	Password func() string // gives the present one
	// defaulted is set if its password was dropped for being a placeholder's default.
	defaulted bool
}
