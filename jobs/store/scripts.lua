-- The store's atomic steps. ARGV[1] names one, and ARGV[2] is its JSON argument.
-- Each may be run twice when a reply is lost, and each takes the time from the server.
--
-- A lane of a run, "<run id> <lane>", is always in one of these places until it has nothing left to do: leased, in the
-- queue, in a line, or waiting for its time. DUE covers all but the lines, and brings back whatever is overdue.

local DUE, QUEUE, LINES = 'stopline:due', 'rq:queue:stopline', 'stopline:lines'
local AUDIT, FORMAT = 'stopline:audit', 'stopline:format'
-- Four renewals long, so that a late one does not cost a healthy worker its run. Half of that, once its worker is gone.
local LEASE, LEASE_IF_GONE = 4, 2
-- How long after leaving the queue a job may go unheard of before it is taken for lost.
local GRACE, GRACE_IF_URGENT = 3, 0.5
-- RQ's queue is first come, first served, so it is kept this short. The rest wait in the line named `backlog`.
local DEPTH = 16
local TAKEN_AT_ONCE = 4
-- A change that was worked out by a clock further off than this, as after a laptop's sleep, is worked out again.
local CLOCK_ERROR = 10

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local stamp = clock[1] .. string.format('%06d', clock[2])
local input = cjson.decode(ARGV[2])

local function at(moment)
  return string.format('%.4f', moment)
end

local function run_key(run)
  return 'stopline:run:' .. run
end

local function split(member)
  return string.match(member, '^(%S+) (%S+)$')
end

-- A full server refuses a script only at its first write, and never refuses a deletion.
local function even_if_full()
  redis.call('DEL', 'stopline:room')
end

local function only_if_room()
  redis.call('SET', 'stopline:room', 1, 'EX', 1)
end

-- The store's format, after raising it to ours. The mark stays until every run and index has been brought up to it.
local function raise_format()
  local found = tonumber(redis.call('GET', FORMAT))
  if not found or found < input.format then
    even_if_full()
    redis.call('SET', FORMAT, input.format)
    if found then
      redis.call('SET', 'stopline:upgrading', found)
    end
  end
  return math.max(found or 0, input.format)
end

-- Lines. API keys take turns in each: a member's score is its key's next round, plus the time as a fraction.

local function head_of(line)
  return redis.call('ZRANGE', 'stopline:line:' .. line, 0, 0, 'WITHSCORES')
end

local function caller_of(member)
  return redis.call('HGET', run_key((split(member))), 'key') or ''
end

local function join(line, member)
  if redis.call('ZSCORE', 'stopline:line:' .. line, member) then
    return
  end
  local rounds, caller, round = 'stopline:rounds:' .. line, caller_of(member), math.floor(head_of(line)[2] or 0)
  if redis.call('HINCRBY', rounds, 'waiting:' .. caller, 1) > 1 then
    round = math.max(round, tonumber(redis.call('HGET', rounds, 'last:' .. caller)))
  end
  redis.call('HSET', rounds, 'last:' .. caller, round + 1)
  redis.call('ZADD', 'stopline:line:' .. line, string.format('%.17g', round + 1 + now / 1e10), member)
end

local function leave(line, member)
  if redis.call('ZREM', 'stopline:line:' .. line, member) == 0 then
    return
  elseif redis.call('EXISTS', 'stopline:line:' .. line) == 1 then
    redis.call('HINCRBY', 'stopline:rounds:' .. line, 'waiting:' .. caller_of(member), -1)
  else
    redis.call('DEL', 'stopline:rounds:' .. line)
    redis.call('ZREM', LINES, line)
  end
end

-- Workers pull from a host's line when they have a slot for it. A rate's line has a time at which its head is called.
local function is_rate(line)
  return string.sub(line, 1, 5) == 'rate:'
end

local calls = {}

-- Have the lane stand in just these lines. Where it stands already, it keeps its place.
local function stand(run, lane, lines, before)
  local member, field, wanted = run .. ' ' .. lane, 'lines:' .. lane, {}
  if before == nil then
    before = redis.call('HGET', run_key(run), field)
  end
  for _, line in ipairs(lines) do
    wanted[line] = true
    join(line, member)
    redis.call('ZADD', LINES, 'NX', is_rate(line) and at(now) or '+inf', line)
  end
  for _, line in ipairs(before and cjson.decode(before) or {}) do
    if not wanted[line] then
      if is_rate(line) and head_of(line)[1] == member then
        calls[line] = calls[line] or now
      end
      leave(line, member)
    end
  end
  if #lines > 0 then
    redis.call('HSET', run_key(run), field, cjson.encode(lines))
  elseif before then
    redis.call('HDEL', run_key(run), field)
  end
end

-- An ordinary RQ job, which carries ids only. Its id starts with the time it was queued, or 0 if it jumped the queue.
local function push(run, lane, urgent)
  local id = (urgent and '0' or stamp) .. '-' .. run .. '-' .. lane
  redis.call('HSET', 'rq:job:' .. id, 'data', '["stopline.tasks.advance",null,["' .. run .. '","' .. lane .. '"],{}]',
    'origin', 'stopline', 'status', 'queued', 'timeout', '-1', 'result_ttl', '0', 'failure_ttl', '600')
  redis.call('EXPIRE', 'rq:job:' .. id, 86400)
  redis.call(urgent and 'LPUSH' or 'RPUSH', QUEUE, id)
  if redis.call('HEXISTS', run_key(run), 'lease:' .. lane) == 0 then
    redis.call('ZADD', DUE, at(now + (urgent and GRACE_IF_URGENT or GRACE)), run .. ' ' .. lane)
  end
end

local function top_up()
  local member = head_of('backlog')[1]
  while member and redis.call('LLEN', QUEUE) < DEPTH do
    leave('backlog', member)
    push(split(member))
    member = head_of('backlog')[1]
  end
end

-- A leased lane is left alone: its holder sees the change when it commits, and schedules it then.
local function is_leased(run, lane)
  return redis.call('HEXISTS', run_key(run), 'lease:' .. lane) == 1
end

-- After `top_up`, there is a backlog only while the queue is at its depth.
-- A job's record is deleted soon after the job is done. So what replaces an urgent one that was lost is urgent too.
local function enqueue(run, lane, urgent)
  urgent = urgent or redis.call('EXISTS', 'rq:job:0-' .. run .. '-' .. lane) == 1
  if urgent or redis.call('LLEN', QUEUE) < DEPTH then
    push(run, lane, urgent)
  else
    join('backlog', run .. ' ' .. lane)
    redis.call('ZREM', DUE, run .. ' ' .. lane)
  end
end

local function wake(run, lane)
  if not is_leased(run, lane) then
    enqueue(run, lane)
  end
end

-- `errands` names what the lane could do now. Only the worker that has just had the lane knows which `hosts` are busy,
-- so anyone else leaves it in their lines, and wakes it only if it has something new to do.
local function schedule(run, lane, plan)
  local lines, field, blocked = plan.lines, 'blocked:' .. lane, false
  local before = redis.call('HMGET', run_key(run), field, 'lines:' .. lane, 'lease:' .. lane)
  if before[3] then
    return
  elseif plan.hosts then
    for _, line in ipairs(plan.hosts) do
      blocked, lines[#lines + 1] = true, line
    end
  elseif before[2] and plan.errands ~= '' then
    for _, line in ipairs(cjson.decode(before[2])) do
      if not is_rate(line) and redis.call('ZSCORE', 'stopline:line:' .. line, run .. ' ' .. lane) then
        blocked, lines[#lines + 1] = before[1] == plan.errands, line
      end
    end
  end
  if blocked then
    redis.call('HSET', run_key(run), field, plan.errands)
  elseif before[1] then
    redis.call('HDEL', run_key(run), field)
  end
  stand(run, lane, lines, before[2])
  local due = plan.errands ~= '' and not blocked and now or plan.later
  if not due then
    redis.call('ZREM', DUE, run .. ' ' .. lane)
  elseif due <= now + 0.005 then
    enqueue(run, lane, plan.urgent)
  else
    redis.call('ZADD', DUE, at(due), run .. ' ' .. lane)
  end
end

-- The head stays in line until it has had its turn, and then says when the next may come.
local function call(line, moment)
  local member = head_of(line)[1]
  if member and moment <= now then
    wake(split(member))
    moment = now + GRACE
  end
  redis.call('ZADD', LINES, 'XX', at(moment), line)
end

local function remove(run, lanes)
  for _, lane in ipairs(lanes) do
    stand(run, lane, {})
    leave('backlog', run .. ' ' .. lane)
    redis.call('ZREM', DUE, run .. ' ' .. lane)
  end
  for _, id in ipairs(redis.call('SMEMBERS', 'stopline:spared:' .. run)) do
    redis.call('XDEL', AUDIT, id)
  end
  redis.call('DEL', run_key(run), 'stopline:events:' .. run, 'stopline:spared:' .. run)
end

local steps = {}

-- 1 if it holds; 0 if something that was read has changed; -1 if it must give way; or a newer format's number.
function steps.commit()
  local receipt = 'stopline:commit:' .. input.committer
  if redis.call('GET', receipt) == input.token then
    return 1
  end
  local format = raise_format()
  if format > input.format and not input.vital then
    return format
  elseif math.abs(input.clock - now) > CLOCK_ERROR then
    return 0
  end
  for _, hold in ipairs(input.gives_way) do
    if (redis.call('GET', hold) or input.holder) ~= input.holder then
      return -1
    end
  end
  for _, guard in ipairs(input.guards) do
    if (redis.call(unpack(guard, 2)) or '') ~= guard[1] then
      return 0
    end
  end
  for key, most in pairs(input.room) do
    if redis.call('ZCARD', key) >= most then
      return 0
    end
  end
  if #input.commands + #input.schedule + #input.woken == 0 then
    return 1
  elseif input.vital or input.frees then
    even_if_full()
  end
  redis.call('SET', receipt, input.token, 'EX', input.remember)
  for _, command in ipairs(input.commands) do
    redis.call(unpack(command))
  end
  for run, events in pairs(input.events) do
    local last
    for first = 1, #events, 1000 do
      last = redis.call('RPUSH', 'stopline:events:' .. run, unpack(events, first, math.min(first + 999, #events)))
    end
    redis.call('XADD', AUDIT, '*', 'run', run, 'first', last - #events, 'last', last - 1)
  end
  top_up()
  calls = input.calls
  for run, lanes in pairs(input.removed) do
    remove(run, lanes)
  end
  for _, member in ipairs(input.leases) do
    local run, lane = split(member)
    stand(run, lane, {})
    redis.call('ZADD', DUE, at(now + LEASE), member)
  end
  for _, entry in ipairs(input.schedule) do
    schedule(unpack(entry))
  end
  for _, run in ipairs(input.woken) do
    wake(run, 'work')
  end
  for _, index in ipairs(input.woken_indexes) do
    for _, run in ipairs(redis.call('ZRANGE', index, 0, -1)) do
      wake(run, 'work')
    end
  end
  for line, moment in pairs(calls) do
    call(line, moment)
  end
  return 1
end

-- The run's fields; or 'taken' if another has the lane; or 'known' if the worker has this version; or 'leased' if the
-- run is so large that its lease has been taken first, since it would be queued again while it loads.
function steps.open()
  local key, field = run_key(input.run), 'lease:' .. input.lane
  local found = redis.call('HMGET', key, field, 'size', 'status', 'version')
  if found[1] and found[1] ~= input.owner then
    return 'taken'
  elseif not found[1] and found[4] == input.known then
    return 'known'
  elseif not found[3] or (found[2] and tonumber(found[2]) < input.large) then
    return redis.call('HGETALL', key)
  end
  redis.call('HSET', key, field, input.owner)
  redis.call('ZADD', DUE, at(now + LEASE), input.run .. ' ' .. input.lane)
  return 'leased'
end

-- The next job and, from a long queue, the few behind it. Each comes with its run's fields if the run is small.
function steps.take()
  local taken = redis.call('LPOP', QUEUE, math.min(1 + math.floor(redis.call('LLEN', QUEUE) / 4), TAKEN_AT_ONCE)) or {}
  for position, job in ipairs(taken) do
    local key = run_key(string.match(job, '%-(run_%w+)%-') or '')
    local small = tonumber(redis.call('HGET', key, 'size') or input.small) < input.small
    taken[position] = {job, small and redis.call('HGETALL', key) or {}}
  end
  return taken
end

function steps.let_go()
  for _, hold in ipairs(input.holds) do
    if redis.call('GET', hold) == input.holder then
      redis.call('DEL', hold)
    end
  end
  return 0
end

-- Takes the head out of a host's line. From here it is like a job that has left the queue.
function steps.pull()
  local member = head_of(input.line)[1]
  if member then
    leave(input.line, member)
    if not is_leased(split(member)) then
      redis.call('ZADD', DUE, 'LT', at(now + GRACE), member)
    end
  end
  return member or ''
end

-- For each lease, the run's status if it is still held, and '' if it is not.
function steps.renew()
  local statuses = {}
  for position, lease in ipairs(input) do
    local found = redis.call('HMGET', run_key(lease[1]), 'lease:' .. lease[2], 'status')
    statuses[position] = found[1] == lease[3] and found[2] or ''
    if found[1] == lease[3] then
      even_if_full()
      redis.call('ZADD', DUE, at(now + LEASE), lease[1] .. ' ' .. lease[2])
    end
  end
  return statuses
end

-- A run whose lease has ended has had its turn in the queue already, so it goes to the front.
local function revive(member, only_if_leased)
  local run, lane = split(member)
  local leased = redis.call('HDEL', run_key(run), 'lease:' .. lane) == 1
  if leased or not only_if_leased then
    enqueue(run, lane, leased)
  end
end

-- The workers that have a connection open, as presence.py keeps it.
local function workers_present()
  local channels, names = redis.pcall('PUBSUB', 'CHANNELS', 'stopline:worker:*'), {}
  for position, channel in ipairs(channels) do
    names[position] = string.match(channel, '[^:]*$')
  end
  return names
end

local function end_leases_of_the_gone(present)
  local here = {}
  for _, name in ipairs(present) do
    here[name] = true
  end
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', DUE, at(now), at(now + LEASE - LEASE_IF_GONE))) do
    local run, lane = split(member)
    local worker = string.match(redis.call('HGET', run_key(run), 'lease:' .. lane) or '', '^(%x+)%.')
    if worker and not here[worker] then
      only_if_room()
      revive(member)
    end
  end
end

-- Queue what is due, ending any lease on it. What is merely waiting behind the head of the queue is not queued again.
function steps.sweep()
  local horizon = now
  local head = redis.call('LINDEX', QUEUE, 0)
  local queued_at = head and tonumber(string.match(head, '^(%d+)%-run_'))
  if queued_at then
    horizon = math.min(now, queued_at / 1e6 + GRACE - 0.001)
  end
  local members = redis.call('ZRANGEBYSCORE', DUE, '-inf', at(horizon), 'LIMIT', 0, input.batch)
  local lines = redis.call('ZRANGEBYSCORE', LINES, '-inf', at(now), 'LIMIT', 0, input.batch)
  if #members + #lines > 0 then
    only_if_room()
  end
  top_up()
  for _, member in ipairs(members) do
    revive(member)
  end
  for _, line in ipairs(lines) do
    call(line, now)
  end
  -- A backlog must not hide a dead worker: look past the horizon for the leases that ended in the last second.
  if horizon < now then
    for _, member in ipairs(redis.call('ZREVRANGEBYSCORE', DUE, at(now), at(now - 1), 'LIMIT', 0, 1000)) do
      revive(member, true)
    end
  end
  local present = workers_present()
  if input.bereft and #present > 0 then
    end_leases_of_the_gone(present)
  end
  local soon = redis.call('ZCOUNT', DUE, '-inf', at(now + LEASE)) + redis.call('ZCOUNT', LINES, '-inf', at(now + LEASE))
  return {#members, present, soon}
end

-- A worker's heartbeat. Gives the store's format, whether no worker has started later, and the hosts' lines.
function steps.beat()
  local format = raise_format()
  if format > input.format then
    return {format, 0, {}}
  end
  even_if_full()
  if input.sound then
    redis.call('SET', 'stopline:worker-alive', 1, 'EX', 5)
  end
  local newest = tonumber(redis.call('GET', 'stopline:newest-worker') or 0) <= tonumber(input.started_at)
  if newest then
    redis.call('SET', 'stopline:newest-worker', input.started_at, 'EX', 10)
  end
  return {format, newest and 1 or 0, redis.call('ZRANGEBYSCORE', LINES, '+inf', '+inf')}
end

-- People must be able to log in and look at a store that is full.
function steps.tally()
  even_if_full()
  redis.call('SET', input.key, 0, 'EX', input.window, 'NX')
  return redis.call('INCRBY', input.key, input.add)
end

function steps.load()
  local found = {}
  for position, run in ipairs(input) do
    found[position] = {run, redis.call('HGETALL', run_key(run)), redis.call('LRANGE', 'stopline:events:' .. run, 0, -1)}
  end
  return found
end

-- A full store makes room by purging, which waits for the copy.
function steps.mark()
  even_if_full()
  return redis.call('SET', input.key, input.text)
end

-- Drops the audit's entries from before the cutoff. Those of a run that is still stored are spared, and go with it.
function steps.trim_audit()
  local from = redis.call('GET', 'stopline:audit-trimmed') or '0-0'
  local entries = redis.call('XRANGE', AUDIT, '(' .. from, input.cutoff, 'COUNT', input.batch)
  for _, entry in ipairs(entries) do
    even_if_full()
    if entry[2][1] == 'run' and redis.call('EXISTS', run_key(entry[2][2])) == 1 then
      redis.call('SADD', 'stopline:spared:' .. entry[2][2], entry[1])
    else
      redis.call('XDEL', AUDIT, entry[1])
    end
    redis.call('SET', 'stopline:audit-trimmed', entry[1], 'EX', 30 * 86400)
  end
  return #entries
end

return {stamp, steps[ARGV[1]]()}
