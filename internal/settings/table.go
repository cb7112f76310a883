// Package settings holds the one table from which flags, variables, the settings file and their reference all follow.
package settings

import (
	"log/slog"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/kafka/security"
)

// Settings is the effective value of every setting.
type Settings struct {
	Config
	HTTP      HTTP
	LogLevel  slog.Level
	LogFormat string
	// Effective lists the values as text, with their sources, and with secrets hidden.
	Effective []Effective
	// Warnings name what NCMP would act on and cmrelay doesn't. They hold no values.
	Warnings []string

	// Secrets follows the files of certificates and passwords.
	Secrets security.Files

	tls               bool
	ca, cert, key     security.Store
	sasl              security.Login
	httpCert, httpKey security.Store

	httpPassword, readOnlyPassword, ncmpPassword security.Password
}

// Section groups settings. Every command takes those of Connection and Topics.
type Section string

// The sections.
const (
	Connection  Section = "Connection"
	Topics      Section = "Topics"
	Processing  Section = "Processing"
	Plugins     Section = "Plugins"
	ReadingNCMP Section = "Reading from NCMP"
	Operation   Section = "HTTP and logs"
)

// Setting is a row of the table.
type Setting struct {
	Name    string
	Short   string
	Section Section
	Default string
	Usage   string // a word in backquotes stands for the value in help
	Switch  bool   // a flag that needs no value
	// Separator is set for a list, and separates its items in a flag or a variable.
	Separator string
	// NoFlag is set for a value that must not be on a command line, where other users of the machine can see it.
	NoFlag bool

	secret bool
	// opens is set for the password of a user of the pages.
	opens *Login
	// mayBeEmpty is set if an empty variable or key counts as a value. Otherwise it counts as not given.
	mayBeEmpty bool
	onap       onap
	set        func(text string) error
}

// Variable is the setting's environment variable.
func (s Setting) Variable() string {
	return "CMRELAY_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

// Table lists every setting.
func Table() []Setting { return new(Settings).table() }

// table binds the rows to s. Rows are read in this order, so one may depend on those above it.
func (s *Settings) table() (rows []Setting) {
	add := func(section Section, settings ...Setting) {
		for _, setting := range settings {
			setting.Section = section
			rows = append(rows, setting)
		}
	}
	add(Connection, s.connection()...)
	add(Connection, s.oauth()...)
	add(Topics, s.topics()...)
	add(Processing, s.processing()...)
	add(Plugins, s.plugins()...)
	add(ReadingNCMP, s.ncmp()...)
	add(Operation, s.operation()...)
	return rows
}

func (s *Settings) connection() []Setting {
	return []Setting{
		{Name: "brokers", Short: "b", Default: "localhost:9092", Separator: ",", set: brokers(&s.Connection.Brokers),
			Usage: "Kafka brokers to start from, each as `HOST:PORT`",
			onap:  bootstrapServers()},
		{Name: "tls", Default: "false", Switch: true, set: boolean(&s.tls),
			Usage: "Connect with TLS. Giving a certificate turns it on too",
			onap:  usesTLS()},
		{Name: "tls-ca-file", set: text(&s.ca.File),
			Usage: "PEM or PKCS12 `FILE` of the authorities to trust, in place of the system's",
			onap:  s.storeLocation("ssl.truststore.location")},
		{Name: "tls-cert-file", set: text(&s.cert.File),
			Usage: "PEM or PKCS12 `FILE` of the client certificate, for mutual TLS",
			onap:  s.storeLocation("ssl.keystore.location")},
		{Name: "tls-key-file", set: text(&s.key.File),
			Usage: "PEM `FILE` of the certificate's key, if it is not in the certificate's file"},
		passwordFile("tls-ca-password", &s.ca.Password, "the password of a PKCS12 file of authorities"),
		{Name: "tls-ca-password", NoFlag: true, secret: true, set: text(&s.ca.Password.Text),
			Usage: "Password of a PKCS12 file of authorities",
			onap:  s.tlsProperty("ssl.truststore.password")},
		passwordFile("tls-cert-password", &s.cert.Password, "the password of a PKCS12 client certificate"),
		{Name: "tls-cert-password", NoFlag: true, secret: true, set: text(&s.cert.Password.Text),
			Usage: "Password of a PKCS12 client certificate",
			onap:  s.tlsProperty("ssl.keystore.password")},
		{Name: "tls-ca", NoFlag: true, secret: true, set: text(&s.ca.PEM),
			Usage: "The authorities as PEM text, in place of a file",
			onap:  s.tlsProperty("ssl.truststore.certificates")},
		{Name: "tls-cert", NoFlag: true, secret: true, set: text(&s.cert.PEM),
			Usage: "The client certificate as PEM text, in place of a file",
			onap:  s.tlsProperty("ssl.keystore.certificate.chain")},
		{Name: "tls-key", NoFlag: true, secret: true, set: text(&s.key.PEM),
			Usage: "The key as PEM text, in place of a file",
			onap:  s.tlsProperty("ssl.keystore.key")},
		{Name: "sasl-mechanism", set: text(&s.sasl.Mechanism),
			Usage: "SASL `MECHANISM`: " + security.Mechanisms,
			onap:  saslMechanism()},
		{Name: "sasl-username", set: text(&s.sasl.Username),
			Usage: "SASL user `NAME`, or the client id for OAUTHBEARER",
			onap:  s.oauthProperty("client.credentials.client.id", s.jaasOption("username", "clientId", "oauth.client.id"))},
		{Name: "sasl-password-file", set: text(&s.sasl.Password.File),
			Usage: "`FILE` that holds the SASL password. It overrides CMRELAY_SASL_PASSWORD",
			onap:  unless(func() bool { return !s.sasl.UsesOAuth() }, s.jaasOption("oauth.client.secret.location"))},
		{Name: "sasl-password", NoFlag: true, secret: true, set: text(&s.sasl.Password.Text),
			Usage: "SASL password, or the client secret for OAUTHBEARER",
			onap: unless(func() bool { return s.sasl.Password.File != "" },
				s.oauthProperty("client.credentials.client.secret", s.jaasOption("password", "clientSecret", "oauth.client.secret")))},
	}
}

func (s *Settings) topics() []Setting {
	return []Setting{
		{Name: "group", Default: "ncmp-group", set: text(&s.Names.Group),
			Usage: "The forwarder's consumer `GROUP`, and the start of the names of cmrelay's own topics",
			onap:  groupID()},
		{Name: "source-topic", Default: "dmi-cm-events", set: text(&s.Names.Source),
			Usage: "`TOPIC` of the devices' events",
			onap:  property("app.dmi.cm-events.topic", "DMI_CM_EVENTS_TOPIC")},
		{Name: "common-topic", Default: "cm-events", mayBeEmpty: true, set: text(&s.Names.Common),
			Usage: "`TOPIC` that gets every event. Empty turns it off",
			onap:  property("app.ncmp.avc.cm-events-topic", "NCMP_CM_EVENTS_TOPIC")},
		{Name: "subscription-topic", Default: "subscription", set: text(&s.Names.Subscription),
			Usage: "`TOPIC` of subscription requests",
			onap:  property("app.ncmp.avc.cm-subscription-ncmp-in", "CM_SUBSCRIPTION_NCMP_IN_TOPIC")},
		{Name: "response-topic", Default: "subscription-response", set: text(&s.Names.Response),
			Usage: "`TOPIC` of the replies",
			onap:  property("app.ncmp.avc.cm-subscription-ncmp-out", "CM_SUBSCRIPTION_NCMP_OUT_TOPIC")},
		{Name: "lifecycle-topic", Default: "ncmp-events", mayBeEmpty: true, set: text(&s.Names.Lifecycle),
			Usage: "`TOPIC` of NCMP's lifecycle events, which fill the inventory. Empty turns it off",
			onap:  property("app.lcm.events.topic", "LCM_EVENTS_TOPIC")},
		{Name: "client-topic", Default: "cm-events-{client}", set: text(&s.Names.Client),
			Usage: "`TEMPLATE` of a client's topic"},
		{Name: "client-request-topic", mayBeEmpty: true, set: text(&s.Names.ClientRequest),
			Usage: "`TEMPLATE` of a registered client's own topic for requests, such as cm-requests-{client}. Empty is off"},
		{Name: "client-response-topic", Default: "cm-responses-{client}", set: text(&s.Names.ClientResponse),
			Usage: "`TEMPLATE` of the topic of the replies to those requests"},
		{Name: "compression", Default: "none", set: choice(&s.Compression, "none", "gzip", "snappy", "lz4", "zstd"),
			Usage: "`CODEC` of the copies: none, gzip, snappy, lz4 or zstd"},
		{Name: "key-rule", Default: "key", set: parsed(&s.KeyRule, keyrule.Parse),
			Usage: "`RULE` for finding an event's cm-handle id: key, header:NAME or json:PATH"},
		{Name: "list-keys", Separator: " ", set: listKeys(&s.ListKeys),
			Usage: "Names of a YANG list's keys, as `LIST=KEY,KEY`"},
	}
}

func (s *Settings) processing() []Setting {
	return []Setting{
		{Name: "notifications", Default: "true", Switch: true, set: boolean(&s.Notifications),
			Usage: "Forward events. False leaves the source unread",
			onap:  property("notification.enabled")},
		{Name: "registered-only", Default: "false", Switch: true, set: boolean(&s.RegisteredOnly),
			Usage: "Refuse the subscriptions of clients that aren't registered"},
		{Name: "exactly-once", Default: "false", Switch: true, set: boolean(&s.ExactlyOnce),
			Usage: "Forward in transactions, so that a read_committed client sees each copy once",
			onap:  property("ncmp.kafka.eos.enabled")},
		{Name: "concurrency", Default: "2", set: integer(&s.Concurrency, 1, 256),
			Usage: "`NUMBER` of batches in work on a replica",
			onap:  property("ncmp.notifications.avc-event-consumer.concurrency")},
		{Name: "max-poll-records", Default: "500", set: integer(&s.MaxPollRecords, 1, 1_000_000),
			Usage: "Greatest `NUMBER` of events in a batch",
			onap:  property("ncmp.notifications.avc-event-consumer.max-poll-records")},
		{Name: "batch-interval", set: batchInterval(&s.BatchInterval),
			Usage: "`TIME` for which events gather into a batch, from 1ms to 1s. More saves CPU and adds delay. Unless set, 8ms, or 50ms with exactly-once"},
		{Name: "transaction-id-prefix", Default: "tx-", set: text(&s.TransactionIDPrefix),
			Usage: "`PREFIX` of the transactional ids",
			onap:  property("ncmp.notifications.avc-event-producer.transaction-id-prefix")},
		{Name: "session-timeout", Default: "10s", set: duration(&s.SessionTimeout),
			Usage: "`TIME` after which a silent replica is replaced. It also bounds a transaction and a rebalance"},
		{Name: "roles", Default: "subscriptions,forward,cache", Separator: ",", set: roles(&s.Roles),
			Usage: "The `ROLES` of this replica"},
		{Name: "split-partitions", Default: "0", set: integer(&s.SplitPartitions, 0, 10_000),
			Usage: "Spread the source over this `NUMBER` of partitions before forwarding; 0 is off"},
		{Name: "cache-partitions", Default: "0", set: integer(&s.CachePartitions, 0, 128),
			Usage: "`NUMBER` of partitions with which the cache's topics are made; 0 is 16. Topics that exist keep theirs"},
		{Name: "standby-replicas", Default: "0", set: integer(&s.StandbyReplicas, 0, 8),
			Usage: "`NUMBER` of other replicas that keep a copy of each partition of the cache, to take it over at once"},
		{Name: "instance-id", set: text(&s.InstanceID),
			Usage: "This replica's own lasting `NAME`, for static group membership"},
		{Name: "state-dir", set: stateDir(&s.StateDir),
			Usage: "`FOLDER` for local state, which is always safe to delete. Unless set, cmrelay in the user's cache folder"},
	}
}

func (s *Settings) operation() []Setting {
	return []Setting{
		{Name: "http", Default: "127.0.0.1:8080", set: address(&s.HTTP.Address),
			Usage: "`ADDRESS` of health, metrics and the web pages. Port 0 takes a free one"},
		{Name: "http-username", set: text(&s.HTTP.Admin.Username),
			Usage: "User `NAME` for the pages, on any address but loopback",
			onap:  optional(property("security.auth.username", "CPS_USERNAME"))},
		passwordFile("http-password", &s.httpPassword, "that user's password"),
		{Name: "http-password", NoFlag: true, secret: true, opens: &s.HTTP.Admin, set: text(&s.httpPassword.Text),
			Usage: "That user's password",
			onap:  optional(property("security.auth.password", "CPS_PASSWORD"))},
		{Name: "http-read-only-username", set: text(&s.HTTP.ReadOnly.Username),
			Usage: "`NAME` of a second user, who sees the pages and can change nothing"},
		passwordFile("http-read-only-password", &s.readOnlyPassword, "the read-only user's password"),
		{Name: "http-read-only-password", NoFlag: true, secret: true, opens: &s.HTTP.ReadOnly, set: text(&s.readOnlyPassword.Text),
			Usage: "The read-only user's password"},
		{Name: "http-tls-cert-file", set: text(&s.httpCert.File),
			Usage: "PEM or PKCS12 `FILE` of the server's certificate. With it, --http speaks only HTTPS"},
		{Name: "http-tls-key-file", set: text(&s.httpKey.File),
			Usage: "PEM `FILE` of that certificate's key, if it is not in the certificate's file"},
		passwordFile("http-tls-cert-password", &s.httpCert.Password, "the password of a PKCS12 server certificate"),
		{Name: "http-tls-cert-password", NoFlag: true, secret: true, set: text(&s.httpCert.Password.Text),
			Usage: "Password of a PKCS12 server certificate"},
		{Name: "pprof", Default: "false", Switch: true, set: boolean(&s.HTTP.Pprof),
			Usage: "Serve Go's profiles at /debug/pprof/"},
		{Name: "log-level", Default: "info", set: logLevel(&s.LogLevel),
			Usage: "Lowest `LEVEL` to log: debug, info, warn or error"},
		{Name: "log-format", Default: "json", set: choice(&s.LogFormat, "json", "text"),
			Usage: "`FORMAT` of the log on standard error: json or text"},
	}
}
