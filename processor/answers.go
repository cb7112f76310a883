package processor

import (
	"log/slog"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	plugincodec "github.com/cmrelay/cmrelay/internal/onap/plugins/codec"
)

// NewAnswers brings the plugins' answers, from any number of partitions, to the one replica that tells the plugins.
func NewAnswers(env Env) (Processor, error) {
	a := answers{input: env.Names.PluginsInput(), metrics: env.Metrics, log: env.Log}
	return env.build(goka.DefineGroup(goka.Group(env.Names.AnswersGroup()),
		goka.Input(goka.Stream(env.Names.PluginResponse), new(codec.Bytes), onRecords(a.read)),
		goka.Output(goka.Stream(a.input), new(codec.Bytes)),
	), subscriptionsGroup(1000))
}

type answers struct {
	input   string
	metrics *metrics.Metrics
	log     *slog.Logger
}

// read makes no dead letters. A request is repeated until an answer can be read, so nothing is lost.
func (a answers) read(run run) error {
	for record := range run.Records() {
		answer, message, err := plugincodec.DecodeAnswer(record)
		partition, offset := record.Partition, record.Offset
		run.AfterCommit(func() {
			switch {
			case err != nil:
				a.metrics.PluginAnswer("unreadable")
				a.log.Warn("a plugin's answer can't be read", "partition", partition, "offset", offset, "error", err)
			case answer.Accepted:
				a.metrics.PluginAnswer("accepted")
			default:
				a.metrics.PluginAnswer("rejected")
				a.log.Warn("a plugin rejected a request", "correlation_id", answer.Correlation, "stop", answer.Stop, "message", message)
			}
		})
		if err == nil {
			send(run, a.input, "", plugins.Input{Answer: &answer})
		}
	}
	return nil
}
