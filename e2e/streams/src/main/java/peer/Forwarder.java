package peer;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;

/** Gives each event to the common topic and, with only its edits, to each subscriber. */
final class Forwarder extends ContextualProcessor<byte[], byte[], byte[], Forwarder.Copy> {
  record Copy(String topic, byte[] value) {}

  private final Routes routes;
  private final String common;
  private final String deadLetters;
  private final BitSet kept = new BitSet();
  /** Clients with the same edits share one copy. */
  private final Map<BitSet, byte[]> cuts = new HashMap<>();

  Forwarder(Routes routes, String common, String deadLetters) {
    this.routes = routes;
    this.common = common;
    this.deadLetters = deadLetters;
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    send(record, common, record.value());
    Routes.Subscription[] row = record.key() == null ? null : routes.rows().get(new String(record.key(), StandardCharsets.UTF_8));
    if (row == null) {
      return;
    }
    Event event;
    try {
      event = Event.scan(record.value());
    } catch (IOException | IndexOutOfBoundsException unreadable) {
      send(record, deadLetters, record.value());
      return;
    }
    cuts.clear();
    for (Routes.Subscription subscription : row) {
      Routes.Terms terms = subscription.terms;
      if (terms == null) {
        continue;
      }
      kept.clear();
      for (int i = 0; i < event.edits().size(); i++) {
        Event.Edit edit = event.edits().get(i);
        kept.set(i, terms.filters().takes(edit.target(), 0, edit.delete()));
      }
      if (!kept.isEmpty()) {
        send(record, terms.topic(), kept.cardinality() == event.edits().size() ? event.value() : cut(event));
      }
    }
  }

  private byte[] cut(Event event) {
    byte[] copy = cuts.get(kept);
    if (copy == null) {
      copy = event.cut(kept);
      cuts.put((BitSet) kept.clone(), copy);
    }
    return copy;
  }

  private void send(Record<byte[], byte[]> record, String topic, byte[] value) {
    context().forward(record.withValue(new Copy(topic, value)));
  }
}
