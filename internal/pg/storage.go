package pg

// Storage is where a table's rows lie.
type Storage struct {
	// Pages is the size of the table, or of its largest partition.
	Pages int64
	// Files changes when all rows get new places, as by VACUUM FULL or a move to another node.
	Files string
}

// Storage measures a table of the schema. On Citus, the coordinator's own copy of a distributed one says nothing.
func (tx *Tx) Storage(table string) (Storage, error) {
	size, file := `pg_relation_size(oid)`, `relfilenode`
	if tx.OnCitus() {
		const placement = `(SELECT max(placementid) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = c.oid)`
		size = `CASE WHEN relkind = 'r' AND ` + placement + ` IS NOT NULL THEN citus_relation_size(oid) ELSE ` + size + ` END`
		file = `coalesce(` + placement + `, relfilenode::bigint)`
	}
	return Get[Storage](tx, `
		SELECT max(`+size+`) / current_setting('block_size')::int AS pages, array_agg(`+file+` ORDER BY oid)::text AS files FROM pg_class c
		WHERE oid = $1::text::regclass OR oid IN (SELECT relid FROM pg_partition_tree($1::text::regclass))`, tx.db.Schema+"."+table)
}
