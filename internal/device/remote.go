package device

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"runtime"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// A read of another replica's device goes through two topics, because no replica talks to another. Every owner sees each
// request, and the one that has the device answers in pieces.

const (
	// ownerPatience is how long a read waits for an owner to take it, and repeatInterval how often it asks meanwhile.
	ownerPatience  = 5 * time.Second
	repeatInterval = 500 * time.Millisecond
	// piecePatience is how long it then waits for each piece.
	piecePatience = time.Minute
	// readsAtOnce bounds the answers that an owner writes for others. Each takes the memory of a few pieces.
	readsAtOnce = 16
	pieceHeader = "cmrelay-answer"
)

// ErrNoOwner is for a read that nobody has answered in time.
var ErrNoOwner = errors.New("no replica has answered for this device: check that one with the cache role is ready, and that none runs an earlier release")

// request is a record of the reads topic.
type request struct {
	Query
	ID    string `json:"id"`
	Epoch int64  `json:"epoch"`
	// Others are further trees of the device's partition. The answer's Rest names the first that it had no time for.
	Others []Tree `json:"others,omitempty"`
	// After is the committed offset of the device's partition. A replica that was frozen, and has lost that, is short of it.
	After int64 `json:"after"`
	// Tables is how far the asker has read the followed tables.
	Tables follow.Offsets `json:"tables,omitempty"`
	// Summary asks every owner for the summaries of its partitions, and for no device.
	Summary bool  `json:"summary,omitempty"`
	Scope   Scope `json:"scope,omitzero"`
}

// Format gives the versions in which it is stored.
func (request) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// piece is the header of a record of the answers topic, whose value is the next part of the node. Piece 0 has none,
// and only says that an owner has taken the request.
type piece struct {
	// Answer tells two answers to one request apart.
	Answer string    `json:"answer"`
	Number int       `json:"number"`
	Last   bool      `json:"last,omitempty"`
	Status Status    `json:"status,omitzero"`
	Rest   tree.Rest `json:"rest,omitzero"`
	// Error is the text of a fault, and Kind is that of the error that it wraps.
	Error string `json:"error,omitempty"`
	Kind  string `json:"kind,omitempty"`
}

// Format gives the versions in which it is stored.
func (piece) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

func errorKinds() map[string]error {
	return map[string]error{"invalid": ErrInvalid, "not-found": tree.ErrNotFound}
}

// remoteError is an owner's error, with the text that it had there.
type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

// Reader reads any device's tree.
type Reader struct {
	Cluster       *kafka.Cluster
	Names         topics.Names
	Subscriptions *routing.Subscriptions
	// Owner answers for its own devices. It may be nil.
	Owner *Owner
}

// Stream passes an answer on in pieces, until take fails. The answer is of one instant, and has every edit that was
// applied before the call. A piece may be empty, as is the one that brings the status of a tree that lacks the node.
// The query may have an alternate id. Its own errors are ErrOff, ErrInvalid, ErrNoOwner and tree.ErrNotFound.
func (r Reader) Stream(ctx context.Context, q Query, take func(Reading) error) error {
	if _, err := q.writer(r.Subscriptions.Compiler()); err != nil {
		return err
	}
	q.Handle = r.Subscriptions.Handle(q.Handle)
	asked := request{Query: q, Epoch: r.Subscriptions.DataSync([]byte(q.Handle))}
	if asked.Epoch == 0 {
		return ErrOff
	}
	return r.stream(ctx, asked, take)
}

func (r Reader) stream(ctx context.Context, asked request, take func(Reading) error) error {
	err := r.findCommitted(ctx, &asked)
	if r.Owner != nil {
		if rows := r.Owner.rowsAfter(asked.Handle, asked.After); rows != nil {
			return r.Owner.readHere(ctx, rows, asked, take)
		}
	}
	if err != nil {
		return err
	}
	asked.ID, asked.Tables = rand.Text(), r.Subscriptions.Tables(r.Names).Reached()
	return r.ask(ctx, asked, take)
}

// Read is Stream for an answer that is known to be small.
func (r Reader) Read(ctx context.Context, q Query) (whole Reading, err error) {
	err = r.Stream(ctx, q, func(one Reading) error {
		whole = Reading{append(whole.Node, one.Node...), one.Status, one.Rest}
		return nil
	})
	return whole, err
}

func (r Reader) findCommitted(ctx context.Context, asked *request) (err error) {
	var partitions int32
	if r.Owner != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, catchUpPatience)
		defer cancel()
		partitions = r.Owner.Partitions
	} else if partitions, err = Partitions(ctx, r.Cluster, r.Names, 0); err != nil {
		return err
	}
	asked.After, err = r.Cluster.Committed(ctx, r.Names.CacheGroup(), kafka.Partition{Topic: r.Names.CacheInput(), Number: PartitionOf(asked.Handle, partitions)})
	return err
}

// ask needs no way to slow the owner down, because the pieces wait in the topic until they are taken.
func (r Reader) ask(ctx context.Context, asked request, take func(Reading) error) error {
	answers, err := r.answersTo(ctx, asked.ID)
	if err != nil {
		return err
	}
	defer answers.Close()
	value, _ := versioned.Marshal(asked) // Strings and numbers always encode.
	var next piece
	for deadline, sent := time.Now().Add(ownerPatience), (time.Time{}); time.Now().Before(deadline); {
		if next.Answer == "" && time.Since(sent) >= repeatInterval {
			if err := r.Cluster.Write(ctx, &kafka.Record{Topic: r.Names.CacheReads(), Value: value}); err != nil {
				return err
			}
			sent = time.Now()
		}
		var last piece
		var refusal error
		err := answers.each(ctx, func(got piece, value []byte) {
			if refusal != nil || got.Number != next.Number || next.Number > 0 && got.Answer != next.Answer {
				return
			}
			if got.Number > 0 {
				refusal = take(Reading{value, got.Status, got.Rest})
			}
			next, last, deadline = piece{Answer: got.Answer, Number: got.Number + 1}, got, time.Now().Add(piecePatience)
		})
		if last.Error != "" {
			return remoteError{last.Error, errorKinds()[last.Kind]}
		} else if err = cmp.Or(refusal, err); err != nil || last.Last {
			return err
		}
	}
	return ErrNoOwner
}

// answers are the records of the answers topic for one request.
type answers struct {
	*followed
	id string
}

// answersTo must be called before the request is sent.
func (r Reader) answersTo(ctx context.Context, id string) (answers, error) {
	topic, err := followTopic(ctx, r.Cluster, r.Names.CacheAnswers())
	if kafka.ReasonFor(err) == kafka.ReasonMissing {
		err = ErrNoOwner
	}
	return answers{topic, id}, err
}

// each visits those that come within a moment.
func (a answers) each(ctx context.Context, visit func(piece, []byte)) error {
	records, err := a.next(ctx, repeatInterval)
	for _, record := range records {
		if string(record.Key) != a.id || len(record.Headers) == 0 {
			continue
		}
		if got, err := versioned.Unmarshal[piece](record.Headers[0].Value); err == nil {
			visit(got, record.Value)
		}
	}
	return err
}

func (o *Owner) answerRecord(id string, one piece, value []byte) *kafka.Record {
	header, _ := versioned.Marshal(one) // Strings, numbers and times always encode.
	return &kafka.Record{Topic: o.Names.CacheAnswers(), Key: []byte(id), Headers: []kafka.Header{{Key: pieceHeader, Value: header}}, Value: value}
}

// serveReads answers the requests for the owner's devices. A request that comes while it can't is repeated by its asker.
func (o *Owner) serveReads(ctx context.Context) error {
	var answering sync.WaitGroup
	defer answering.Wait()
	defer close(o.reads.stopped)
	// Queries keep a core busy for long, so they have turns of their own, which leave half of the cores to the changes.
	readTurns, queryTurns := make(chan struct{}, readsAtOnce), make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))
	taken := map[string]time.Time{}
	_ = kafka.Retry(ctx, func() error {
		requests, err := followTopic(ctx, o.Cluster, o.Names.CacheReads())
		if err != nil {
			return err
		}
		defer requests.Close()
		for {
			records, err := requests.next(ctx, 5*time.Second)
			if err != nil {
				return err
			}
			maps.DeleteFunc(taken, func(_ string, at time.Time) bool { return time.Since(at) > 2*ownerPatience })
			for _, record := range records {
				asked, err := versioned.Unmarshal[request](record.Value)
				if _, again := taken[asked.ID]; err != nil || again {
					continue
				}
				if asked.Summary {
					answering.Go(func() { o.answerSummary(ctx, asked) })
				} else if rows := o.rowsAfter(asked.Handle, asked.After); rows != nil {
					turns := readTurns
					if taken[asked.ID] = time.Now(); asked.Filter != "" {
						turns = queryTurns
					}
					answering.Go(func() { o.answer(ctx, rows, asked, turns) })
				}
			}
		}
	}, kafka.WarnOfRetry(o.Log, "other replicas' reads can't be served"))
	return nil
}

func (o *Owner) answer(ctx context.Context, rows *store.Rows, asked request, turns chan struct{}) {
	next := piece{Answer: rand.Text()}
	send := func(one Reading) error {
		next.Status, next.Rest = one.Status, one.Rest
		err := o.Cluster.Write(ctx, o.answerRecord(asked.ID, next, one.Node))
		if err == nil {
			next.Number++
		} else if ctx.Err() == nil {
			o.Log.Warn("a read was not answered", "error", err)
		}
		return err
	}
	if send(Reading{}) != nil {
		rows.Close()
		return
	}
	turns <- struct{}{}
	defer func() { <-turns }()
	last, err := o.read(ctx, rows, asked, send)
	if next.Last = true; err != nil {
		next.Error = err.Error()
		for kind, known := range errorKinds() {
			if errors.Is(err, known) {
				next.Kind = kind
			}
		}
	}
	_ = send(last) // It is logged, and the asker gives up.
}

// followed is a topic of one partition, read from where it ended at the start.
type followed struct {
	*kafka.TableReader
	offset int64
}

func followTopic(ctx context.Context, cluster *kafka.Cluster, topic string) (*followed, error) {
	at := kafka.Partition{Topic: topic}
	ends, err := cluster.EndOffsets(ctx, at)
	if err != nil {
		return nil, err
	}
	reader, err := cluster.TableReader(at)
	return &followed{reader, ends[at]}, err
}

func (f *followed) next(ctx context.Context, wait time.Duration) ([]*kafka.Record, error) {
	got, err := f.Read(ctx, f.offset, wait)
	f.offset = max(f.offset, got.Next)
	return got.Records, err
}
