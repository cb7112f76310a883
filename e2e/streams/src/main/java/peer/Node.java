package peer;

import java.util.Arrays;

/** The row of one container or list entry: each leaf's name and JSON, after their lengths. A leaf is set without decoding the others. */
final class Node {
  private static final int LENGTH_BYTES = 2;

  private byte[] row;
  private int size;
  private boolean changed;

  /** Opens a stored row, which stays as it is, or a new one for null. */
  Node(byte[] stored) {
    changed = stored == null;
    size = changed ? 0 : stored.length;
    row = changed ? new byte[256] : stored.clone();
  }

  /** Sets a leaf to the JSON in a range of a text, and reports whether that is new. */
  boolean set(byte[] name, byte[] text, int from, int to) {
    int at = 0;
    while (at < size && !holds(at, name, 0, name.length)) {
      at = next(next(at));
    }
    if (at == size) {
      splice(at, at, name, 0, name.length);
      splice(size, size, text, from, to);
    } else if (holds(next(at), text, from, to)) {
      return false;
    } else {
      splice(next(at), next(next(at)), text, from, to);
    }
    changed = true;
    return true;
  }

  boolean changed() {
    return changed;
  }

  byte[] row() {
    return size == row.length ? row : Arrays.copyOf(row, size);
  }

  private int next(int field) {
    return field + LENGTH_BYTES + ((row[field] & 0xff) << 8 | row[field + 1] & 0xff);
  }

  private boolean holds(int field, byte[] text, int from, int to) {
    return Arrays.equals(row, field + LENGTH_BYTES, next(field), text, from, to);
  }

  /** Puts one field in the place of the bytes from start to end. */
  private void splice(int start, int end, byte[] text, int from, int to) {
    int length = to - from;
    if (length > 0xffff) {
      throw new IndexOutOfBoundsException("a leaf has more than 64 kB");
    }
    int newEnd = start + LENGTH_BYTES + length;
    int newSize = size - end + newEnd;
    if (newSize > row.length) {
      row = Arrays.copyOf(row, newSize + newSize / 2);
    }
    System.arraycopy(row, end, row, newEnd, size - end);
    row[start] = (byte) (length >> 8);
    row[start + 1] = (byte) length;
    System.arraycopy(text, from, row, start + LENGTH_BYTES, length);
    size = newSize;
  }
}
