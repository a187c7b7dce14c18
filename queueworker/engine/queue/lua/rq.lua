-- Only this file knows rq's Redis layout. Jobs are made, started and finished here, not through rq's API, so
-- that a job and the state of its keys change in one step. tests/queue/test_rq_contract.py holds rq to it.

local STARTED_TTL = 15  -- These three are in seconds, as rq has them.
local FINISHED_TTL = 120
local FAILED_TTL = 7 * 86400  -- Every attempt renews this.
local MOST_FINISHED = 200  -- A stream of events would otherwise fill Redis with finished jobs.

local rq = {}
local made = 0

function rq.list(q) return call.rq .. ':queue:' .. q end
function rq.popped(q) return rq.list(q) .. ':intermediate' end
local function job_key(id) return call.rq .. ':job:' .. id end
local function result_key(id) return call.rq .. ':results:' .. id end
local function registry(name, q) return call.rq .. ':' .. name .. ':' .. q end
local function worker_key(name) return call.rq .. ':worker:' .. name end
local function execution(id) return id .. ':1' end  -- A job runs once.
local function execution_key(id) return call.rq .. ':execution:' .. execution(id) end

-- Redis's Lua has no calendar, so the caller says what time it is. It may have blocked since, or its clock
-- may be behind, so a step of a job is never dated before the step that came first.
local function stamp_after(id, earlier_step)
  local earlier = redis.call('HGET', job_key(id), earlier_step) or ''
  return earlier > call.stamp and earlier or call.stamp
end

local function fresh_id()
  made = made + 1
  return call.seed .. '-' .. made
end

local function save(q, id, keys, status)
  local description = keys[1]
  if #keys > 1 then description = description .. ' and ' .. (#keys - 1) .. ' more' end
  redis.call('HSET', job_key(id),
    'data', '["queueworker.run",null,' .. cjson.encode(keys) .. ',{}]',
    'description', description, 'origin', q, 'status', status,
    'created_at', call.stamp, 'enqueued_at', call.stamp,
    'result_ttl', FINISHED_TTL, 'failure_ttl', FAILED_TTL)
  redis.call('SADD', call.rq .. ':queues', rq.list(q))
end

function rq.enqueue(q, keys)
  local id = fresh_id()
  save(q, id, keys, 'queued')
  redis.call('RPUSH', rq.list(q), id)
  return id
end

function rq.keep_started(q, id, worker)
  redis.call('ZADD', registry('wip', q), now / 1000 + STARTED_TTL, execution(id))
  for _, key in ipairs({execution_key(id), worker_key(worker), worker_key(worker) .. ':executions'}) do
    redis.call('EXPIRE', key, STARTED_TTL)
  end
end

function rq.start(q, id, worker)
  redis.call('HSET', job_key(id), 'status', 'started', 'started_at', stamp_after(id, 'created_at'), 'worker_name', worker)
  redis.call('HSET', execution_key(id), 'created_at', now / 1000, 'last_heartbeat', now / 1000, 'worker_name', worker)
  redis.call('HSET', worker_key(worker), 'state', 'busy')
  redis.call('SADD', worker_key(worker) .. ':executions', execution(id))
  rq.keep_started(q, id, worker)
end

function rq.stop(q, id, worker, seconds)
  redis.call('ZREM', registry('wip', q), execution(id))
  redis.call('DEL', execution_key(id), worker_key(worker) .. ':executions')
  redis.call('HSET', worker_key(worker), 'state', 'idle')
  redis.call('HINCRBY', worker_key(worker), 'successful_job_count', 1)
  redis.call('HINCRBYFLOAT', worker_key(worker), 'total_working_time', seconds)
  redis.call('EXPIRE', worker_key(worker), STARTED_TTL)
end

function rq.discard(q, id)
  redis.call('LREM', rq.popped(q), 0, id)
  redis.call('ZREM', registry('wip', q), execution(id))
  if redis.call('HGET', job_key(id), 'status') ~= 'failed' then
    redis.call('DEL', job_key(id), result_key(id))
  end
end

function rq.show_success(q, id, result)
  if redis.call('EXPIRE', job_key(id), FINISHED_TTL) == 0 then return end  -- Someone has deleted it.
  redis.call('HSET', job_key(id), 'status', 'finished', 'ended_at', stamp_after(id, 'started_at'))
  redis.call('XADD', result_key(id), '*', 'type', 1, 'return_value', result)
  redis.call('EXPIRE', result_key(id), FINISHED_TTL)
  redis.call('ZADD', registry('finished', q), now / 1000 + FINISHED_TTL, id)
  if redis.call('ZCARD', registry('finished', q)) > MOST_FINISHED then
    local oldest = redis.call('ZPOPMIN', registry('finished', q))[1]
    redis.call('DEL', job_key(oldest), result_key(oldest))
  end
end

-- A job keeps its id from one failure to the next, unless someone requeued or deleted it.
function rq.show_failure(q, id, key, trace)
  if not (id and redis.call('ZSCORE', registry('failed', q), id)) then id = fresh_id() end
  save(q, id, {key}, 'failed')
  redis.call('HSET', job_key(id), 'ended_at', call.stamp)
  redis.call('XADD', result_key(id), 'MAXLEN', 1, '*', 'type', 2, 'exc_string', trace)
  redis.call('ZADD', registry('failed', q), math.floor(now / 1000) + FAILED_TTL, id)
  redis.call('EXPIRE', job_key(id), FAILED_TTL)
  redis.call('EXPIRE', result_key(id), FAILED_TTL)
  return id
end

function rq.clear_failure(q, id)
  if redis.call('ZREM', registry('failed', q), id) == 1 then
    redis.call('DEL', job_key(id), result_key(id))
  end
end

function rq.prune(q)
  for _, name in ipairs({'finished', 'wip', 'failed'}) do
    redis.call('ZREMRANGEBYSCORE', registry(name, q), 0, math.floor(now / 1000))
  end
end
