package peer;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** One bound on the memory of all partitions' stores. By default each would take about 100 MB. Streams' bloom filters stay. */
public final class Rocks implements RocksDBConfigSetter {
  static {
    RocksDB.loadLibrary(); // Streams reads this class before it opens a store.
  }

  private static final long MB = 1 << 20;
  private static final Cache BLOCKS = new LRUCache(192 * MB, -1, false, 0.25);
  private static final WriteBufferManager WRITES = new WriteBufferManager(128 * MB, BLOCKS);

  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
    table.setBlockCache(BLOCKS).setCacheIndexAndFilterBlocks(true).setCacheIndexAndFilterBlocksWithHighPriority(true);
    // Each of 16 stores fills its own buffer before the shared bound would flush a small one.
    options.setTableFormatConfig(table).setWriteBufferManager(WRITES).setWriteBufferSize(8 * MB);
  }

  @Override
  public void close(String store, Options options) {
    // The other stores still use the cache and the manager.
  }
}
