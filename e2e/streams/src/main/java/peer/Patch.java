package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.BitSet;
import java.util.List;

/** The records that a synced client gets, in cmrelay's spelling. Names and keys are taken to need no escape. */
final class Patch {
  private static final String START = "{\"data\":{\"push-change-update\":{\"datastore-changes\":{\"ietf-yang-patch:yang-patch\":{\"patch-id\":\"";
  private static final String END = "]}}}}}";

  private Patch() {}

  static byte[] snapshot(byte[] data) {
    String edit = "{\"edit-id\":\"1\",\"operation\":\"replace\",\"target\":\"/\",\"path\":[],\"value\":" + new String(data, UTF_8) + "}";
    return (START + "snapshot\",\"edit\":[" + edit + END).getBytes(UTF_8);
  }

  static byte[] changes(byte[] event, List<Merge.Change> changes, BitSet kept) {
    StringBuilder out = new StringBuilder(1280).append(START).append("change\",\"edit\":[");
    for (int i = kept.nextSetBit(0), id = 1; i >= 0; i = kept.nextSetBit(i + 1), id++) {
      out.append(id > 1 ? "," : "").append("{\"edit-id\":\"").append(id).append("\",\"operation\":\"replace\",");
      appendChange(out, event, changes.get(i));
    }
    return out.append(END).toString().getBytes(UTF_8);
  }

  private static void appendChange(StringBuilder out, byte[] event, Merge.Change change) {
    out.append("\"target\":\"");
    for (Step step : change.path()) {
      appendName(out.append('/'), step);
      if (step.key() != null) {
        out.append('=').append(step.key());
      }
    }
    out.append("\",\"path\":[");
    for (Step step : change.path()) {
      appendName(out.append('"'), step).append("\",");
      if (step.key() != null) {
        out.append("{\"id\":\"").append(step.key()).append("\"},");
      }
    }
    out.setLength(out.length() - 1);
    appendName(out.append("],\"value\":{\""), change.path().get(change.path().size() - 1));
    out.append("\":").append(new String(event, change.from(), change.to() - change.from(), UTF_8)).append("}}");
  }

  private static StringBuilder appendName(StringBuilder out, Step step) {
    return (step.module() == null ? out : out.append(step.module()).append(':')).append(step.name());
  }
}
