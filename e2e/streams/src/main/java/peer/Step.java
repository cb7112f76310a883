package peer;

import java.util.ArrayList;
import java.util.List;

/** One step of a path: [module:]name, and the value of at most one key, as [@k='v'] or =v. */
record Step(String module, String name, String key) {
  static List<Step> parse(String path) {
    List<Step> steps = new ArrayList<>(6);
    for (int at = 0, end = path.length(); at < end; at++) {
      int start = at;
      int colon = -1;
      for (char c; at < end && (c = path.charAt(at)) != '/' && c != '[' && c != '='; at++) {
        if (c == ':') {
          colon = at;
        }
      }
      if (at == start) {
        continue;
      }
      String name = path.substring(Math.max(start, colon + 1), at);
      String key = null;
      if (at < end && path.charAt(at) != '/') {
        boolean quoted = path.charAt(at) == '[';
        int from = quoted ? path.indexOf('=', at) + 2 : at + 1;
        int to = path.indexOf(quoted ? path.charAt(from - 1) : '/', from);
        key = path.substring(from, to < 0 ? end : to);
        at = to < 0 ? end : quoted ? to + 2 : to;
      }
      steps.add(new Step(colon < 0 ? null : path.substring(start, colon), name, key));
    }
    return steps;
  }

  /** Modules and keys are compared only where both steps have one. */
  boolean agreesWith(Step other) {
    return (module == null || other.module == null || module.equals(other.module))
        && (key == null || other.key == null || key.equals(other.key));
  }
}
