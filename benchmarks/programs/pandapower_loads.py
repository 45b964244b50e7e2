"""Power flows of the European grid, under thirty loads."""

import numpy as np
import pandapower
import pandapower.networks

net, lowest = pandapower.networks.case9241pegase(), []
for scale in np.linspace(0.99, 1.01, 30):
    net.load["scaling"] = scale
    pandapower.runpp(net)
    lowest.append(net.res_bus.vm_pu.min())
print(np.linalg.norm(lowest))
