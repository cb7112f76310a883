package peer;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** A notification's edits, found in one streaming pass. Copies are cut from its bytes, not encoded anew. */
record Event(byte[] value, List<Edit> edits) {
  private static final JsonFactory JSON = new JsonFactory();

  record Edit(int start, int end, List<Step> target, boolean delete) {}

  static Event scan(byte[] value) throws IOException {
    if (value == null) {
      throw new IOException("no value");
    }
    List<Edit> edits = null;
    try (JsonParser parser = JSON.createParser(value)) {
      for (JsonToken token; (token = parser.nextToken()) != null; ) {
        if (token == JsonToken.START_ARRAY && "edit".equals(parser.currentName())) {
          edits = new ArrayList<>(4);
          while (parser.nextToken() == JsonToken.START_OBJECT) {
            edits.add(scanEdit(parser));
          }
        }
      }
    }
    if (edits == null) {
      throw new IOException("no edit list");
    }
    return new Event(value, edits);
  }

  private static Edit scanEdit(JsonParser parser) throws IOException {
    int start = (int) parser.currentTokenLocation().getByteOffset();
    String target = null;
    String operation = null;
    for (String name; (name = parser.nextFieldName()) != null; ) {
      switch (name) {
        case "target" -> target = parser.nextTextValue();
        case "operation" -> operation = parser.nextTextValue();
        default -> parser.nextToken();
      }
      parser.skipChildren();
    }
    if (target == null || operation == null) {
      throw new IOException("an edit has no target or no operation");
    }
    int end = (int) parser.currentTokenLocation().getByteOffset() + 1;
    return new Edit(start, end, Step.parse(target), operation.equalsIgnoreCase("delete") || operation.equalsIgnoreCase("remove"));
  }

  byte[] cut(BitSet kept) {
    int head = edits.get(0).start();
    int tail = edits.get(edits.size() - 1).end();
    int size = head + value.length - tail - 1;
    for (int i = kept.nextSetBit(0); i >= 0; i = kept.nextSetBit(i + 1)) {
      size += edits.get(i).end() - edits.get(i).start() + 1;
    }
    byte[] copy = new byte[size];
    System.arraycopy(value, 0, copy, 0, head);
    int at = head;
    for (int i = kept.nextSetBit(0); i >= 0; i = kept.nextSetBit(i + 1)) {
      if (at > head) {
        copy[at++] = ',';
      }
      Edit edit = edits.get(i);
      System.arraycopy(value, edit.start(), copy, at, edit.end() - edit.start());
      at += edit.end() - edit.start();
    }
    System.arraycopy(value, tail, copy, at, value.length - tail);
    return copy;
  }
}
