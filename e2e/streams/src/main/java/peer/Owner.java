package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Keeps the trees of one partition's devices, and sends each subscriber the leaves that change. A load gives a snapshot. */
final class Owner extends ContextualProcessor<byte[], byte[], byte[], Forwarder.Copy> {
  static final String STORE = "nodes";
  private static final Routes.Subscription[] NOBODY = {};

  private final Routes routes;
  private final String deadLetters;
  private final boolean takesLoads;
  private final BitSet kept = new BitSet();
  /** Clients with the same leaves share one record. */
  private final Map<BitSet, byte[]> cuts = new HashMap<>();
  private KeyValueStore<Bytes, byte[]> nodes;

  Owner(Routes routes, String deadLetters, boolean takesLoads) {
    this.routes = routes;
    this.deadLetters = deadLetters;
    this.takesLoads = takesLoads;
  }

  @Override
  public void init(ProcessorContext<byte[], Forwarder.Copy> context) {
    super.init(context);
    nodes = context.getStateStore(STORE);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    String handle = new String(record.key(), UTF_8);
    Routes.Subscription[] row = routes.rows().getOrDefault(handle, NOBODY);
    Merge merge = new Merge(nodes, handle, record.value());
    try {
      if (takesLoads) {
        merge.load();
        sendSnapshots(record, row);
      } else {
        sendChanges(record, row, merge.event());
      }
    } catch (IOException | IndexOutOfBoundsException unreadable) {
      send(record, deadLetters, record.value());
    }
  }

  private void sendSnapshots(Record<byte[], byte[]> load, Routes.Subscription[] row) {
    byte[] snapshot = Patch.snapshot(load.value());
    load.headers().add("cmrelay-snapshot", "1/1".getBytes(UTF_8));
    for (Routes.Subscription subscription : row) {
      Routes.Terms terms = subscription.terms;
      if (terms != null) {
        send(load, terms.topic(), snapshot);
      }
    }
  }

  private void sendChanges(Record<byte[], byte[]> event, Routes.Subscription[] row, List<Merge.Change> changes) {
    cuts.clear();
    for (Routes.Subscription subscription : row) {
      Routes.Terms terms = subscription.terms;
      kept.clear();
      for (int i = 0; terms != null && i < changes.size(); i++) {
        kept.set(i, terms.filters().takes(changes.get(i).path(), 0, false));
      }
      if (!kept.isEmpty()) {
        send(event, terms.topic(), cuts.computeIfAbsent((BitSet) kept.clone(), some -> Patch.changes(event.value(), changes, some)));
      }
    }
  }

  private void send(Record<byte[], byte[]> record, String topic, byte[] value) {
    context().forward(record.withValue(new Forwarder.Copy(topic, value)));
  }
}
