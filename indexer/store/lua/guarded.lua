#!lua
-- Run commands only if some keys still hold the values that the caller expects ('' for none).
-- KEYS: the guards' keys, then each command's. ARGV: the number of guards, their values, then for each command
-- its size, name and arguments.
local guards = tonumber(ARGV[1])
for i = 1, guards do
  if (redis.call('GET', KEYS[i]) or '') ~= ARGV[i + 1] then return 0 end
end
local at = guards + 2
for i = guards + 1, #KEYS do
  local size = tonumber(ARGV[at])
  redis.call(ARGV[at + 1], KEYS[i], unpack(ARGV, at + 2, at + size))
  at = at + size + 1
end
return 1
