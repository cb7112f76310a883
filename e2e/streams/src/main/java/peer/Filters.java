package peer;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A subscription's filters as a tree of steps. */
final class Filters {
  private final Step step;
  private final Map<String, List<Filters>> children = new HashMap<>();
  private boolean end;

  private Filters(Step step) {
    this.step = step;
  }

  static Filters of(List<String> filters) {
    Filters root = new Filters(null);
    root.end = filters.isEmpty();
    for (String filter : filters) {
      Filters node = root;
      for (Step step : Step.parse(filter)) {
        node = node.child(step);
      }
      node.end = true;
    }
    return root;
  }

  private Filters child(Step wanted) {
    List<Filters> named = children.computeIfAbsent(wanted.name(), unused -> new ArrayList<>(1));
    for (Filters child : named) {
      if (child.step.equals(wanted)) {
        return child;
      }
    }
    named.add(new Filters(wanted));
    return named.get(named.size() - 1);
  }

  /** Takes an edit at or below a filter, and a delete above one. The workloads have no value above a filter. */
  boolean takes(List<Step> target, int depth, boolean delete) {
    if (end || depth == target.size()) {
      return end || delete;
    }
    Step next = target.get(depth);
    List<Filters> named = children.get(next.name());
    for (int i = 0; named != null && i < named.size(); i++) {
      if (named.get(i).step.agreesWith(next) && named.get(i).takes(target, depth + 1, delete)) {
        return true;
      }
    }
    return false;
  }
}
