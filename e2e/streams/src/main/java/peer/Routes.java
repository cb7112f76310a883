package peer;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;

/** Subscriptions by id, and each cm-handle's subscriptions. The global thread writes; stream threads read. */
record Routes(Map<String, Subscription> subscriptions, Map<String, Subscription[]> rows) {
  private static final ObjectMapper JSON = new ObjectMapper();

  /** Rows hold these directly, so an event costs one lookup. The two topics may arrive in any order. */
  static final class Subscription {
    volatile Terms terms;
  }

  record Terms(String topic, Filters filters) {}

  record Stored(String topic, List<String> filters) {}

  void putSubscription(String id, byte[] value) {
    Stored stored = value == null ? null : read(value, Stored.class);
    named(id).terms = stored == null ? null : new Terms(stored.topic(), Filters.of(stored.filters()));
  }

  void putRow(String handle, byte[] value) {
    if (value == null) {
      rows.remove(handle);
      return;
    }
    String[] ids = read(value, String[].class);
    Subscription[] row = new Subscription[ids.length];
    for (int i = 0; i < ids.length; i++) {
      row[i] = named(ids[i]);
    }
    rows.put(handle, row);
  }

  private Subscription named(String id) {
    return subscriptions.computeIfAbsent(id, unused -> new Subscription());
  }

  private static <T> T read(byte[] value, Class<T> type) {
    try {
      return JSON.readValue(value, type);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
