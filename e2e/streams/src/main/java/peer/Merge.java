package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueStore;

/** Merges one event or load into a device's rows, in one streaming pass. It reads only the rows that get a leaf. */
final class Merge {
  private static final JsonFactory JSON = new JsonFactory();

  /** A leaf whose new JSON is a range of the merged text. */
  record Change(List<Step> path, int from, int to) {}

  private final KeyValueStore<Bytes, byte[]> nodes;
  private final String handle;
  private final byte[] text;
  private final List<Change> changes = new ArrayList<>(4);
  private JsonParser parser;
  private boolean loading;
  private List<Step> path;

  Merge(KeyValueStore<Bytes, byte[]> nodes, String handle, byte[] text) {
    this.nodes = nodes;
    this.handle = handle;
    this.text = text;
  }

  /** Stores the data of a device that has no rows yet. */
  void load() throws IOException {
    loading = true;
    path = new ArrayList<>();
    try (JsonParser opened = parser = JSON.createParser(text)) {
      parser.nextToken();
      members(null);
    }
  }

  /** Applies an event's edits, and gives the leaves that have changed. */
  List<Change> event() throws IOException {
    try (JsonParser opened = parser = JSON.createParser(text)) {
      for (JsonToken token; (token = parser.nextToken()) != null; ) {
        if (token == JsonToken.START_ARRAY && "edit".equals(parser.currentName())) {
          while (parser.nextToken() == JsonToken.START_OBJECT) {
            edit();
          }
        }
      }
    }
    return changes;
  }

  private void edit() throws IOException {
    String operation = null;
    path = null;
    while (parser.nextToken() == JsonToken.FIELD_NAME) {
      String name = parser.currentName();
      JsonToken value = parser.nextToken();
      switch (name) {
        case "operation" -> operation = parser.getText();
        case "target" -> path = Step.parse(parser.getText());
        case "value" -> {
          if (path == null || !"merge".equals(operation) || value != JsonToken.START_OBJECT) {
            throw new IOException("an edit must be a merge of an object, with its value last");
          }
          members(null);
        }
        default -> parser.skipChildren();
      }
    }
  }

  /** Reads to the end of an object, which is the node at the path. For an entry of a list, its first leaf is the key. */
  private void members(Step list) throws IOException {
    Node node = null;
    Bytes key = null;
    while (parser.nextToken() == JsonToken.FIELD_NAME) {
      String name = parser.currentName();
      JsonToken value = parser.nextToken();
      if (list != null) {
        path.set(path.size() - 1, new Step(list.module(), list.name(), parser.getText()));
        list = null;
      }
      if (value.isStructStart()) {
        child(Step.parse(name).get(0));
        continue;
      }
      if (node == null) {
        key = key();
        node = new Node(loading ? null : nodes.get(key));
      }
      leaf(node, name);
    }
    if (node != null && node.changed()) {
      nodes.put(key, node.row());
    }
  }

  private void child(Step step) throws IOException {
    path.add(step);
    if (parser.isExpectedStartObjectToken()) {
      members(null);
    } else {
      while (parser.nextToken() == JsonToken.START_OBJECT) {
        members(step);
      }
    }
    path.remove(path.size() - 1);
  }

  private void leaf(Node node, String name) throws IOException {
    int from = (int) parser.currentTokenLocation().getByteOffset();
    parser.finishToken();
    int to = (int) parser.currentLocation().getByteOffset();
    if (node.set(name.getBytes(UTF_8), text, from, to) && !loading) {
      List<Step> leaf = new ArrayList<>(path.size() + 1);
      leaf.addAll(path);
      leaf.add(new Step(null, name, null));
      changes.add(new Change(leaf, from, to));
    }
  }

  private Bytes key() {
    StringBuilder key = new StringBuilder(128).append(handle);
    for (Step step : path) {
      key.append('/').append(step.name());
      if (step.key() != null) {
        key.append('=').append(step.key());
      }
    }
    return Bytes.wrap(key.toString().getBytes(UTF_8));
  }
}
