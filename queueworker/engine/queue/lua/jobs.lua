-- Jobs carry keys to consumers. One job at a time waits in rq's list, and the backlog stays in
-- `waiting`, where a fresh event can overtake it.
--
--   batches    hash  job id -> its keys and their ranks
--   leases     zset  job id -> the time it counts as lost
--   consumers  zset  consumer -> the time it counts as gone
--   overtaken  how many jobs in a row have passed a waiting resync

local MAX_BATCH = 50
local MOST_OVERTAKES = 3
local LEASE = 10000
local TIME_TO_CLAIM = 3000

-- Events go first, but every few jobs the resyncs get one, so that they cannot starve.
local function lowest_rank_to_take(q)
  local first = tonumber(redis.call('ZRANGE', at(q, 'waiting'), 0, 0, 'WITHSCORES')[2])
  if first < BAND.event then return first end
  if first >= BAND.resync or redis.call('ZCOUNT', at(q, 'waiting'), BAND.resync, '+inf') == 0 then
    redis.call('DEL', at(q, 'overtaken'))
  elseif redis.call('INCR', at(q, 'overtaken')) > MOST_OVERTAKES then
    redis.call('DEL', at(q, 'overtaken'))
    return BAND.resync
  end
  return first
end

local function dispatch(q)
  local backlog = redis.call('ZCARD', at(q, 'waiting'))
  if backlog == 0 or redis.call('LLEN', rq.list(q)) > 0 then return end
  local consumers = math.max(redis.call('ZCARD', at(q, 'consumers')), 1)
  local size = math.min(math.ceil(backlog / consumers), MAX_BATCH)
  local popped = redis.call(
    'ZRANGEBYSCORE', at(q, 'waiting'), lowest_rank_to_take(q), '+inf', 'WITHSCORES', 'LIMIT', 0, size)
  local keys, ranks = {}, {}
  for i = 1, #popped, 2 do
    keys[#keys + 1] = popped[i]
    ranks[popped[i]] = tonumber(popped[i + 1])
  end
  redis.call('ZREM', at(q, 'waiting'), unpack(keys))
  local id = rq.enqueue(q, keys)
  for _, key in ipairs(keys) do redis.call('HSET', at(q, 'owner'), key, id) end
  redis.call('HSET', at(q, 'batches'), id, cjson.encode({keys = keys, ranks = ranks}))
  redis.call('ZADD', at(q, 'leases'), now + TIME_TO_CLAIM, id)
end

local function batch_of(q, id)
  local batch = redis.call('HGET', at(q, 'batches'), id)
  return batch and cjson.decode(batch)
end

local function hand_back(q, id, batch)
  for _, key in ipairs(batch.keys) do
    if redis.call('HGET', at(q, 'owner'), key) == id then
      if batch.claimed then redis.call('ZADD', at(q, 'since'), batch.claimed[key], key) end
      disown(q, key, batch.ranks[key])
    end
  end
  redis.call('HDEL', at(q, 'batches'), id)
end

-- This takes the job that was popped last, and gives its id, its keys, how long each has waited, and its reads.
-- A job that is not an unclaimed one of ours was requeued by hand or duplicated, and gives only its id.
function ops.claim()
  local q = call.q
  local id = redis.call('RPOP', rq.popped(q))
  if not id then return false end
  redis.call('ZADD', at(q, 'leases'), now + LEASE, id)
  local batch = batch_of(q, id)
  if not batch or batch.claimed then return {id} end
  local waited = {}
  batch.claimed = {}  -- This keeps since when each key has waited, in case it is handed back.
  for i, since in ipairs(redis.call('ZMSCORE', at(q, 'since'), unpack(batch.keys))) do
    batch.claimed[batch.keys[i]] = tonumber(since) or now
    waited[i] = now - (tonumber(since) or now)
  end
  redis.call('HSET', at(q, 'batches'), id, cjson.encode(batch))
  redis.call('HDEL', at(q, 'dirty'), unpack(batch.keys))  -- This run will see those changes.
  redis.call('ZREM', at(q, 'since'), unpack(batch.keys))
  rq.start(q, id, call.consumer)
  return {id, batch.keys, waited, reads[q](batch.keys)}
end

-- This covers both queues, since the writer also sets timers of the syncs.
local function time_to_next_timer()
  local first = math.huge
  for _, q in ipairs({SYNC, WRITES}) do
    first = math.min(first, tonumber(redis.call('ZRANGE', at(q, 'delayed'), 0, 0, 'WITHSCORES')[2]) or first)
  end
  return math.max(math.min(first - now, LEASE), 0)
end

-- Keys without an outcome were not reached, and go back. After a lost lease, only the writes that were made count.
function ops.finish()
  local q, batch = call.q, batch_of(call.q, call.id)
  for _, outcome in ipairs(call.outcomes) do
    if outcome.settlement then settle(outcome.settlement) end
  end
  rq.stop(q, call.id, call.consumer, call.seconds)
  if not batch then return {false, time_to_next_timer()} end
  for _, outcome in ipairs(call.outcomes) do
    run_all(outcome.calls)
    if outcome.proposal then
      propose(outcome.key, outcome.proposal, batch.ranks[outcome.key])
    else
      conclude(q, outcome.key, outcome)
    end
    if outcome.kind == 'failed' then let_others_pass(outcome.key) end
    if outcome.waiters then stand_in_lines(outcome.key, outcome.waiters) end
  end
  hand_back(q, call.id, batch)
  redis.call('ZREM', at(q, 'leases'), call.id)
  if call.result then rq.show_success(q, call.id, call.result) else rq.discard(q, call.id) end
  return {true, time_to_next_timer()}
end

-- The keys of a job that was requeued by hand are added like any others, and the job has then done its part.
function ops.dissolve()
  ops.requeue()
  if not batch_of(call.q, call.id) then
    redis.call('ZREM', at(call.q, 'leases'), call.id)
    rq.discard(call.q, call.id)
  end
  return true
end

local function recover_lost_jobs(q)
  for _, id in ipairs(redis.call('LRANGE', rq.list(q), 0, 99)) do
    redis.call('ZADD', at(q, 'leases'), 'XX', 'GT', now + TIME_TO_CLAIM, id)
  end
  for _, id in ipairs(redis.call('LRANGE', rq.popped(q), 0, 99)) do
    redis.call('ZADD', at(q, 'leases'), 'NX', now + TIME_TO_CLAIM, id)
  end
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', at(q, 'leases'), 0, now)) do
    local batch = batch_of(q, id)
    if batch then hand_back(q, id, batch) end
    redis.call('ZREM', at(q, 'leases'), id)
    rq.discard(q, id)
  end
end

-- A proposal owns its key only while it is in a mailbox that the writer will come to. Each look takes
-- a sample, so its cost does not grow with a backlog.
local function recover_lost_proposals()
  local owners = redis.call('HRANDFIELD', at(SYNC, 'owner'), 25, 'WITHVALUES')
  for i = 1, #owners, 2 do
    local key, id = owners[i], owners[i + 1]
    if redis.call('HEXISTS', at(SYNC, 'batches'), id) == 0 then
      local node = node_of(key)
      local writes = 'node/' .. node
      if not string.find(table.concat(redis.call('LRANGE', mailbox(node), 0, -1)), id, 1, true) then
        conclude(SYNC, key, {kind = 'retry', at_least = 0, reason = 'its write was lost or could not be read'})
      elseif not (redis.call('ZSCORE', at(WRITES, 'since'), writes) or redis.call('HGET', at(WRITES, 'owner'), writes)
          or redis.call('ZSCORE', at(WRITES, 'delayed'), writes)) then
        add(WRITES, writes, rank_of(writes, 'event'))
      end
    end
  end
end

-- Due keys begin to wait. A plain timer ranks as a resync.
function ops.promote()
  for _, q in ipairs({SYNC, WRITES}) do
    for _, key in ipairs(redis.call('ZRANGEBYSCORE', at(q, 'delayed'), 0, now, 'LIMIT', 0, 1000)) do
      redis.call('ZREM', at(q, 'delayed'), key)
      local plain = q == SYNC and redis.call('HEXISTS', at(q, 'attempts'), key) == 0
      add(q, key, rank_of(key, plain and 'resync' or 'event'))
    end
  end
  return time_to_next_timer()
end

-- Every consumer calls this about once a second, and learns whether it still holds its job.
function ops.upkeep()
  local q = call.q
  redis.call('ZADD', at(q, 'consumers'), now + LEASE, call.consumer)
  redis.call('ZREMRANGEBYSCORE', at(q, 'consumers'), 0, now)
  if call.id and redis.call('ZADD', at(q, 'leases'), 'XX', 'CH', now + LEASE, call.id) == 1 then
    rq.keep_started(q, call.id, call.consumer)
  end
  recover_lost_jobs(q)
  if q == SYNC then recover_lost_proposals() end
  rq.prune(q)
  return {not call.id or redis.call('ZSCORE', at(q, 'leases'), call.id) ~= false, ops.promote()}
end

local result = ops[call.op]()
dispatch(SYNC)
dispatch(WRITES)
if call.op == 'claim' then return result end  -- What it has read may not be valid text.
return cjson.encode(result)
